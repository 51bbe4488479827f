//! `cargo xtask demo`: DINOv2 on a rendered scene, its layers streamed through 16 MiB.

use anyhow::Result;

use crate::setup::{Environment, cuda};
use crate::shell::{cargo, root};

const HEATMAP: &str = "target/demo.png";

pub fn run() -> Result<()> {
    let mut environment = Environment::default();
    environment.any_vulkan()?;
    if cuda::has_gpu() {
        environment.any_toolkit()?;
    }
    std::fs::create_dir_all(root().join("target"))?;
    let mut embed = cargo("run --release --package crosswire-cli --");
    embed.args("embed facebook/dinov2-small --vram 16MiB --heatmap".split(' '));
    environment.run(embed.arg(HEATMAP))?;
    eprintln!("Open {} to see it.", root().join(HEATMAP).display());
    Ok(())
}
