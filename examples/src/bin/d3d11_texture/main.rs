//! A PTX kernel writes a Direct3D 11 texture in place, with a fence each way. No Vulkan is involved.

#[cfg(windows)]
mod frames;

fn main() -> anyhow::Result<()> {
    #[cfg(windows)]
    return frames::run();
    #[cfg(not(windows))]
    anyhow::bail!("d3d11_texture needs Windows");
}
