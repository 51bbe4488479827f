//! What the tests on real drivers share with those on simulated ones.

use std::time::Duration;

use crosswire::{Error, Options, Result};

/// Long enough for a slow machine, and short enough that a hang fails soon.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// With inlining off, kernels really cross to CUDA.
pub fn crossing() -> Options {
    Options::default().inline(false)
}

/// Asserts that a result is an error whose message has all these parts, and gives the error.
#[track_caller]
pub fn refused<T>(result: Result<T>, parts: &[&str]) -> Error {
    let Err(error) = result else {
        panic!("expected an error with {parts:?}")
    };
    let message = error.to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
    error
}

/// How many files this process has open.
#[cfg(target_os = "linux")]
pub fn descriptors() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

/// Imports 64 MiB into CUDA, opens a file and drops the buffer, over and over. Each file must still
/// work afterwards.
#[cfg(target_os = "linux")]
pub fn import_and_drop(gpu: &crosswire::Gpu, rounds: usize) -> Result<()> {
    use std::io::Read;

    for _ in 0..rounds {
        let buffer = gpu.persistent::<u8>("imported", 64 << 20)?;
        // This gets the number of the descriptor that the import used.
        let mut file = std::fs::File::open("/proc/self/status").unwrap();
        drop(buffer);
        file.read_exact(&mut [0; 4]).unwrap();
    }
    Ok(())
}
