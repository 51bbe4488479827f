//! Sizes just past a stated limit, or past the device's, are refused before they reach a driver.

use crosswire::{ErrorKind, Format, ImageDesc, Result, Size};

use crate::common::*;

#[test]
fn steps_and_slots() -> Result<()> {
    let gpu = software();
    refuses(&gpu, &["1000001 steps", "limit is 1000000"], |graph| {
        (0..=1_000_000).for_each(|_| _ = graph.gate(""));
    });
    for slots in [0, 4097, usize::MAX] {
        let why = format!("ring \"r\" has {slots} slots");
        refuses(&gpu, &[&why, "4096"], |graph| {
            graph.ring::<u8>("r", 4, slots).slot(3)
        });
    }
    let mut graph = gpu.graph();
    graph.ring::<u8>("r", 4, 4096);
    graph.compile().map(drop)
}

#[test]
fn buffers() {
    let (gpu, parts) = (software(), &["\"huge\"", "largest allocation"]);
    // The second one's size in bytes wraps to 8.
    for len in [
        gpu.max_buffer_bytes() as usize / 8 + 1,
        (1 << 61) + 1,
        usize::MAX,
    ] {
        refuses(&gpu, parts, |graph| graph.buffer::<u64>("huge", len));
        let error = refused(gpu.persistent::<u64>("huge", len), parts);
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        refused(gpu.pinned::<u64>(len), &parts[1..]);
    }
}

#[test]
fn bindings_and_launches() -> Result<()> {
    let gpu = software();
    let (programs, most) = (Programs::new(&gpu)?, gpu.max_binding_bytes());
    refuses(
        &gpu,
        &["\"wide\"", &format!("binds {most} at most")],
        |graph| {
            let wide = graph.buffer::<u32>("wide", most as usize / 4 + 1);
            graph
                .dispatch("s", &programs.ramp_shader, 1, (wide.write(), 0u32, 0u32))
                .id()
        },
    );

    let groups = gpu
        .vulkano_queue()
        .device()
        .physical_device()
        .properties()
        .max_compute_work_group_count;
    refuses_with_x(&gpu, &["size in y", "device allows"], |graph, x| {
        let (size, args) = ((1, u64::from(groups[1]) + 1), (x.write(), 0u32, 0u32));
        graph.dispatch("s", &programs.ramp_shader, size, args).id()
    });
    for (size, why) in [
        (Size::blocks((1, 65_536), [1; 3]), "size in y"),
        (Size::blocks(1, [1025, 1, 1]), "1 to 1024"),
        (Size::blocks(1, [1, 1, 65]), "64 along z"),
    ] {
        refuses_with_x(&gpu, &["step \"k\"", why], |graph, x| {
            // SAFETY: the graph is refused.
            unsafe { graph.launch("k", &programs.stir_kernel, size, (x.update(), 0u32, 0u32)) }.id()
        });
    }
    Ok(())
}

#[test]
fn images() {
    let (gpu, flat) = (software(), |w, h| ImageDesc::new(Format::Rgba32Float, w, h));
    let device = gpu.vulkano_queue().device().physical_device().properties();
    for (desc, why) in [
        (flat(device.max_image_dimension2_d + 1, 1), "limit"),
        (flat(1, 1).depth(device.max_image_dimension3_d + 1), "limit"),
        (
            flat(1, 1).layers(device.max_image_array_layers + 1),
            "limit",
        ),
        (flat(0, 4), "0x4x1"),
        (flat(u32::MAX, u32::MAX).depth(u32::MAX), "limit"),
        (flat(4, 4).layers(0), "4x4x0"),
        (flat(4, 4).layers(64).levels(4), "allows 1 to 3"),
        (flat(4, 4).levels(0), "0 mip levels"),
        (flat(4, 4).levels(u32::MAX), "mip levels"),
        (flat(2048, 2048).depth(2048), "largest allocation"),
        (ImageDesc::new(Format::Depth16Unorm, 4, 4).depth(4), "3D"),
    ] {
        refused(gpu.persistent_image("odd", desc), &["\"odd\"", why]);
        refuses(&gpu, &["\"odd\"", why], |graph| {
            graph.image("odd", desc);
        });
    }
}
