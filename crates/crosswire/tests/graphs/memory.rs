//! Memory is zeroed, shared between small buffers, and given back.

use crosswire::{Gpu, Result};

on_both_paths!(
    small_buffers_share_an_allocation_and_start_zeroed,
    pinned_memory_thaws_only_when_unshared
);

fn small_buffers_share_an_allocation_and_start_zeroed(gpu: &Gpu) -> Result<()> {
    drop(gpu.persistent_from("dirty", &[u32::MAX; 1000])?);
    let before = gpu.memory().allocations;
    let buffers = (0..50)
        .map(|_| gpu.persistent::<u32>("clean", 999))
        .collect::<Result<Vec<_>>>()?;
    assert!(gpu.memory().allocations <= before + 1);
    assert_eq!(buffers[0].read(..)?, [0; 999]);
    Ok(())
}

fn pinned_memory_thaws_only_when_unshared(gpu: &Gpu) -> Result<()> {
    let (pinned, mut graph) = (gpu.pinned::<u32>(4)?.freeze(), gpu.graph());
    let x = graph.buffer::<u32>("x", 4);
    graph.upload_pinned("load", x, pinned.clone());
    let pipeline = graph.compile()?;
    let Err(pinned) = pinned.thaw() else {
        panic!("it thawed while a pipeline held it")
    };
    pipeline.submit(())?;
    drop(pipeline);
    assert!(pinned.thaw().is_ok());
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn importing_and_dropping_leaks_and_closes_nothing() -> Result<()> {
    use crate::common::{descriptors, import_and_drop};

    let gpu = Gpu::open()?;
    import_and_drop(&gpu, 10)?;
    let (open, free) = (descriptors(), gpu.free_memory()?.unwrap());
    import_and_drop(&gpu, 1000)?;
    assert_eq!((descriptors(), gpu.memory().device), (open, 0));
    assert!(gpu.free_memory()?.unwrap() + (32 << 20) > free);
    Ok(())
}
