//! A failure at every driver call in turn, from opening the GPU to dropping it.

use std::collections::BTreeMap;

use crosswire::{Error, ErrorKind, Result, Run};
use crosswire_fake_drivers::{Fault, State, fake, with_fake_driver};

use crate::scene::{STEPS, Scene, current_context, open, set_current_context};
use crate::support::descriptors;

/// No step has begun yet. A lack of memory names its resource, and a loss between runs names nothing.
fn start(scene: &Scene, seed: u32) -> Result<Run> {
    scene.start(seed).inspect_err(|error| {
        let named = names(error, &["x", "y", "corners", "picture"]) || names(error, &STEPS);
        assert!(named || error.kind() == ErrorKind::Lost, "{error}");
    })
}

/// A loss that is noticed after its work was issued has a step only in its message.
fn finish(scene: &Scene, run: &Run, seed: u32) -> Result<()> {
    scene.finish(run, seed).inspect_err(|error| {
        let in_message = error.kind() == ErrorKind::Lost && error.to_string().contains("step \"");
        assert!(error.step().is_some() || in_message, "{error}");
    })
}

fn names(error: &Error, labels: &[&str]) -> bool {
    (labels.iter()).any(|label| error.to_string().contains(&format!("{label:?}")))
}

/// Runs directly, then from a capture, then from a replay beside a run in a new frame.
fn runs(scene: &Scene) -> Result<()> {
    (1..3).try_for_each(|seed| finish(scene, &start(scene, seed)?, seed))?;
    let (third, fourth) = (start(scene, 3)?, start(scene, 4)?);
    finish(scene, &third, 3).and(finish(scene, &fourth, 4))
}

/// A whole life, with the first error. It checks what the `Gpu` does after that error.
fn life(loses: bool) -> Option<Error> {
    let gpu = match open() {
        Ok(gpu) => gpu,
        Err(error) => return Some(error),
    };
    let scene = match Scene::new(&gpu) {
        Ok(scene) => scene,
        Err(error) if loses => return Some(error),
        Err(error) => {
            Scene::new(&gpu).and_then(|scene| scene.check(5)).unwrap();
            return Some(error);
        }
    };
    let error = runs(&scene).err()?;
    match loses {
        true => (5..7)
            .for_each(|seed| assert_eq!(scene.check(seed).unwrap_err().kind(), ErrorKind::Lost)),
        false => scene.check(5).unwrap(),
    }
    Some(error)
}

fn sweep(prefix: &str, loses: bool) {
    let theirs = State::foreign_context(1);
    set_current_context(theirs);
    assert!(life(loses).is_none());
    let (mut counts, files) = (BTreeMap::new(), descriptors());
    for call in fake()
        .fallible
        .iter()
        .filter(|call| call.starts_with(prefix))
    {
        *counts.entry(*call).or_insert(0) += 1;
    }
    assert_eq!(fake().restart(), [""; 0]);
    let causes = match loses {
        true => &["ILLEGAL_ADDRESS", "DeviceLost"][..],
        // The last is all that vulkano says of a failed query.
        false => &["OUT_OF_MEMORY", "memory allocation", "returned an error"],
    };
    let (mut struck, mut errors, mut wrong) = (0, 0, Vec::new());
    for (call, after) in
        (counts.into_iter()).flat_map(|(call, count)| (0..count).map(move |n| (call, n)))
    {
        let fault = Fault { call, after, loses };
        fake().fault = Some(fault);
        // If the test panics or hangs, its last line is the fault at which it did.
        println!("{fault:?}");
        let error = life(loses).map(|error| error.to_string());
        struck += usize::from(fake().fault.is_none());
        errors += usize::from(error.is_some());
        let broken = std::mem::take(&mut fake().violations);
        let left = fake().restart();
        assert_eq!(current_context(), theirs, "the caller's context changed");
        let explained =
            (error.as_ref()).is_none_or(|error| causes.iter().any(|cause| error.contains(cause)));
        // cudarc keeps its reference to the context if it cannot read the device's attributes.
        let excused = left == ["context"] && call == "cuDeviceGetAttribute";
        if !(explained
            && broken.is_empty()
            && (left.is_empty() || excused)
            && descriptors() == files)
        {
            wrong.push(format!(
                "at {fault:?}: {error:?}, broke {broken:?}, left {left:?}"
            ));
        }
    }
    println!("{struck} faults gave {errors} errors");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(struck > 50 && errors > struck / 2);
}

#[test]
fn each_vulkan_call_finds_no_memory() {
    with_fake_driver(|| sweep("vk", false));
}

#[test]
fn each_cuda_call_finds_no_memory() {
    with_fake_driver(|| sweep("cu", false));
}

#[test]
fn the_vulkan_device_is_lost_at_each_call() {
    with_fake_driver(|| sweep("vk", true));
}

#[test]
fn the_cuda_context_is_lost_at_each_call() {
    with_fake_driver(|| sweep("cu", true));
}
