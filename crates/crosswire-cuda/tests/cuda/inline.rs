//! The allow-list for inlining, on real cubins.

use crosswire_cuda::{
    Compiled, FunctionAttributes, Signature, compile, compile_all, inline_obstacle, nvrtc_info,
};

use crate::{HOPPER, ORDINARY, WORK};

const OBSTACLES: &str = include_str!("kernels/obstacles.cu");

/// Ampere, Hopper and, where NVRTC knows it, Blackwell.
fn architectures() -> Vec<(u32, u32)> {
    let has_blackwell = nvrtc_info().unwrap().architectures.contains(&120);
    [(8, 0), HOPPER]
        .into_iter()
        .chain(has_blackwell.then_some((12, 0)))
        .collect()
}

fn obstacle(kernel: &Compiled, shared_limit: u32) -> Option<String> {
    inline_obstacle(&kernel.code, &kernel.signature, None, shared_limit)
}

#[test]
fn ordinary_kernels_are_eligible() {
    let entries = [
        "arithmetic",
        "wide_division",
        "reduce",
        "halves",
        "invert",
        "one_channel",
        "add<__half>",
    ];
    for architecture in architectures() {
        for options in [&[][..], &["-lineinfo"]] {
            for kernel in compile_all(ORDINARY, &entries, options, architecture).unwrap() {
                assert_eq!(
                    obstacle(&kernel, 1024),
                    None,
                    "{} {architecture:?}",
                    kernel.signature.name
                );
            }
        }
    }
}

#[test]
fn each_obstacle_is_named() {
    let everywhere: &[(&[&str], &str)] = &[
        (&["-DGLOBAL"], "global variables"),
        (&["-DCONSTANT"], "__constant__"),
        (&["-DCALL"], "device function"),
        (&["-DPRINT"], "printf"),
        (&["-DLOCAL"], "local memory"),
        (&["-DDYNAMIC"], "dynamic shared"),
        (&["-DDYNAMIC", "-DSTATIC=64"], "dynamic shared"),
        (&["-DSTATIC=257"], "1028 bytes of static shared"),
        (&["-DEXTRA=float**"], "may hold CUDA pointers"),
        (&["-DEXTRA=Pair"], "may hold CUDA pointers"),
    ];
    let from_hopper: &[(&[&str], &str)] = &[
        (&["-DWAIT"], "griddepcontrol"),
        (&["-DRELEASE"], "griddepcontrol"),
        (&["-DCLUSTER"], "clusters"),
    ];
    for architecture in architectures() {
        let build = |options| compile(OBSTACLES, "kernel", options, architecture).unwrap();
        assert_eq!(obstacle(&build(&[]), 0), None);
        let newer = if architecture >= HOPPER {
            from_hopper
        } else {
            &[]
        };
        for (options, expected) in everywhere.iter().chain(newer) {
            let found = obstacle(&build(options), 1024).unwrap_or_default();
            assert!(
                found.contains(expected),
                "{options:?} {architecture:?}: {found:?}"
            );
        }
    }
}

#[test]
fn one_kernels_obstacle_does_not_stop_its_neighbours() {
    let found = compile_all(WORK, &["fill", "step", "reverse"], &[], HOPPER).unwrap();
    let eligible: Vec<_> = found
        .iter()
        .map(|kernel| obstacle(kernel, 0).is_none())
        .collect();
    assert_eq!(eligible, [true, false, false]);
}

#[test]
fn the_shared_limit_leaves_out_what_the_system_reserves() {
    for architecture in architectures() {
        let kernel = compile(OBSTACLES, "kernel", &["-DSTATIC=4096"], architecture).unwrap();
        assert_eq!(obstacle(&kernel, 16 << 10), None);
        assert!(obstacle(&kernel, (16 << 10) - 1).is_some());
    }
}

#[test]
fn what_is_not_known_is_an_obstacle() {
    let kernel = compile(OBSTACLES, "kernel", &[], HOPPER).unwrap();
    let patched = |from: &[u8], to: &[u8]| {
        let mut cubin = kernel.code.to_vec();
        let places: Vec<_> = (0..cubin.len())
            .filter(|&at| cubin[at..].starts_with(from))
            .collect();
        for at in places {
            cubin[at..][..to.len()].copy_from_slice(to);
        }
        inline_obstacle(&cubin, &kernel.signature, None, 1024).unwrap_or_default()
    };
    assert!(patched(b".nv.callgraph", b".nv.novelties").contains("section .nv.novelties"));
    // The record that bounds the register count, under another id.
    assert!(patched(&[3, 0x1b, 0xff, 0], &[3, 0xee]).contains("attribute 0xee"));
    assert!(patched(b"\x7fELF", b"text").contains("cannot be read"));
}

#[test]
fn a_bare_cubin_and_the_drivers_attributes_count_too() {
    let kernel = compile(OBSTACLES, "kernel", &["-DEXTRA=Pair"], HOPPER).unwrap();
    let bare = Signature::from_cubin(&kernel.code, "kernel").unwrap();
    assert!(
        inline_obstacle(&kernel.code, &bare, None, 0)
            .unwrap()
            .contains("pointers")
    );

    let kernel = compile(OBSTACLES, "kernel", &["-DDYNAMIC", "-DSTATIC=64"], HOPPER).unwrap();
    let bare = Signature::from_cubin(&kernel.code, "kernel").unwrap();
    assert!(
        inline_obstacle(&kernel.code, &bare, None, 1024)
            .unwrap()
            .contains("dynamic shared")
    );

    let kernel = compile(OBSTACLES, "kernel", &[], HOPPER).unwrap();
    let mut attributes = FunctionAttributes::default();
    attributes.local_bytes = 8;
    let found = inline_obstacle(&kernel.code, &kernel.signature, Some(&attributes), 0);
    assert_eq!(found.as_deref(), Some("it uses local memory"));
}
