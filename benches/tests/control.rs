//! The hang that Crosswire rules out is real. With raw calls, a CUDA wait that is issued before its
//! signal blocks the calling thread, so that thread could never go on to issue the signal.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use ash::vk;
use crosswire_benches::programs::{BLOCK, BLOCKS, CONSUME, STIR, WORDS};
use crosswire_benches::raw::Raw;
use cudarc::driver::result;

/// Far longer than any of these calls takes when nothing holds it.
const WATCHDOG: Duration = Duration::from_secs(1);

#[derive(PartialEq)]
enum Wait {
    BeforeItsSignal,
    AfterItsSignal,
}

/// Whether `call`, made behind a wait and a kernel, returned only once the watchdog had stepped in.
fn needs_the_watchdog(raw: &Raw, wait: Wait, call: impl FnOnce() -> Result<()>) -> Result<bool> {
    let (timeline, stream) = (raw.timeline()?, raw.cuda.stream()?);
    let (stir, words) = (raw.cuda.kernel(STIR, "stir")?, raw.cuda.allocate(WORDS)?);
    let (calls, semaphore) = (raw.vulkan.calls(), timeline.vulkan);
    let signal = || {
        let info = vk::SemaphoreSignalInfo::default()
            .semaphore(semaphore)
            .value(1);
        // SAFETY: the timeline is at zero, and this is its only signal.
        unsafe { calls.signal_semaphore(&info) }.expect("the host's signal failed");
    };
    if wait == Wait::AfterItsSignal {
        signal();
    }
    let fired = AtomicBool::new(false);
    let needed = std::thread::scope(|scope| {
        // However this scope ends, `_running` is dropped and the wait gets its signal.
        let (_running, ended) = mpsc::channel::<()>();
        let (fired, wait) = (&fired, &wait);
        scope.spawn(move || {
            fired.store(
                ended.recv_timeout(WATCHDOG) == Err(RecvTimeoutError::Timeout),
                SeqCst,
            );
            if *wait == Wait::BeforeItsSignal {
                signal();
            }
        });
        // SAFETY: the timeline is imported here, and `stir` has one thread for each word.
        unsafe {
            stream.wait(timeline.cuda, 1)?;
            stream.launch(stir, (BLOCKS, BLOCK), [words, 0])?;
        }
        call()?;
        anyhow::Ok(fired.load(SeqCst))
    });
    stream.finish()?;
    needed
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_module_load_blocks_behind_an_early_wait_only() -> Result<()> {
    let raw = Raw::open()?;
    let cubin = raw.cuda.compile(CONSUME, "consume")?;
    // SAFETY: the cubin is `compile`'s.
    let load = || unsafe { raw.cuda.load(&cubin, "consume") }.map(drop);
    assert!(needs_the_watchdog(&raw, Wait::BeforeItsSignal, load)?);
    assert!(!needs_the_watchdog(&raw, Wait::AfterItsSignal, load)?);
    Ok(())
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn freeing_memory_blocks_behind_an_early_wait_only() -> Result<()> {
    let raw = Raw::open()?;
    let free_behind = |wait| {
        // SAFETY: the context is current.
        let unused = unsafe { result::malloc_sync(64 << 20) }?;
        // SAFETY: nothing uses the memory, and this frees it once.
        needs_the_watchdog(&raw, wait, || Ok(unsafe { result::free_sync(unused) }?))
    };
    assert!(free_behind(Wait::BeforeItsSignal)?);
    assert!(!free_behind(Wait::AfterItsSignal)?);
    Ok(())
}
