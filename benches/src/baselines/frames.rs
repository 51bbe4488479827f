//! Frames that Vulkan draws, CUDA filters in place and Vulkan reads, one frame after another.

use anyhow::Result;

use super::chains::{Chains, Slot};
use crate::programs::BLOCK;
use crate::programs::frame::{EXTENT, ROWS, SCENE, TINT, VERTICES};
use crate::raw::{Raw, Scene, Shader, Target, Vulkan};

fn record(vulkan: &Vulkan, scene: &Scene, rows: &Shader, target: &Target) -> Result<Slot> {
    let height = EXTENT[1];
    let (sums, result) = (
        vulkan.buffer(height as usize)?,
        vulkan.readback(height as usize)?,
    );
    let before = vulkan.record(|commands| commands.draw_and_release(scene, target, VERTICES))?;
    let after = vulkan.record(|commands| {
        // SAFETY: `rows` takes the image at binding 1, and writes one sum a workgroup.
        unsafe {
            commands.acquire_and_bind(rows, target);
            commands.dispatch(rows, &sums, height);
        }
        commands.read_back(&sums, &result);
    })?;
    Ok(Slot {
        before,
        after,
        result,
    })
}

/// Chains of `scene`, `tint` salted with the frame's number, and `rows`.
pub fn frames(raw: &Raw, in_flight: usize) -> Result<Chains<'_>> {
    let (scene, rows) = (raw.vulkan.scene(SCENE, EXTENT)?, raw.vulkan.shader(ROWS)?);
    let slot = |_| {
        let (target, surface) = raw.surface(EXTENT)?;
        Ok((record(&raw.vulkan, &scene, &rows, &target)?, surface))
    };
    let slots = (0..in_flight).map(slot).collect::<Result<_>>()?;
    let blocks = EXTENT[0] * EXTENT[1] / BLOCK;
    Chains::around(raw, raw.cuda.kernel(TINT, "tint")?, blocks, slots)
}

#[test]
fn the_vulkan_half_draws_the_expected_scene_on_any_driver() -> Result<()> {
    let vulkan = Vulkan::open(None)?;
    let (scene, rows) = (vulkan.scene(SCENE, EXTENT)?, vulkan.shader(ROWS)?);
    let slot = record(&vulkan, &scene, &rows, &vulkan.target(EXTENT)?)?;
    slot.check_without_cuda(&vulkan, &crate::programs::frame::row_sums(|pixel, _| pixel))
}
