//! The real code against the fake driver, which also checks each test for leaks and misuse.

mod contexts;
mod d3d11;
mod images;
mod imports;
mod kernels;

use crosswire_cuda::{Context, NtHandle, Result};
use crosswire_fake_drivers::{Call, State, fake, with_fake_driver};
use cudarc::driver::sys;

/// The bytes of one of cuda.h's structures, by cudarc's binding, with all but some fields zero.
macro_rules! bytes_of {
    ($type:ident { $($($field:ident).+ : $value:expr),* $(,)? }) => {{
        let mut bytes = vec![0u8; size_of::<cudarc::driver::sys::$type>()];
        $(
            let at = std::mem::offset_of!(cudarc::driver::sys::$type, $($field).+);
            let value = $value;
            let value = bytemuck::bytes_of(&value);
            bytes[at..][..value.len()].copy_from_slice(value);
        )*
        bytes
    }};
}
use bytes_of;

fn current() -> u64 {
    let mut context = std::ptr::null_mut();
    // SAFETY: the call writes one handle.
    unsafe { sys::cuCtxGetCurrent(&mut context) }
        .result()
        .unwrap();
    context as u64
}

fn make_current(context: u64) {
    // SAFETY: the fake takes any number for a context.
    unsafe { sys::cuCtxSetCurrent(context as _) }
        .result()
        .unwrap();
}

/// Runs `test` on device 0's primary context while another library's context is current, and
/// asserts that the latter still is afterwards.
fn with_context(test: impl FnOnce(&Context)) {
    with_fake_driver(|| {
        make_current(State::foreign_context(1));
        test(&Context::primary(0).unwrap());
        assert_eq!(current(), State::foreign_context(1));
    });
}

/// An NT handle whose closing shows in the fake's record.
fn nt_handle() -> NtHandle {
    let close = |_| {
        fake().calls.push(Call {
            name: "CloseHandle",
            ..Call::default()
        })
    };
    // SAFETY: only the fake sees the number.
    unsafe { NtHandle::owned(NT as _, close) }
}

const NT: u64 = 0x1234_5678_9abc;

fn count(name: &str) -> usize {
    fake().calls.iter().filter(|call| call.name == name).count()
}

fn open_files() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

/// Runs `build` with each of its driver calls failing in turn. After each attempt, nothing is left
/// alive or open, the caller's context is current, and `handles` NT handles were closed.
#[track_caller]
fn fail_each_call<T>(handles: usize, build: impl Fn() -> Result<T>) {
    let before = (fake().live(), open_files());
    let (context, mut errors) = (current(), 0);
    for position in 0.. {
        fake().calls.clear();
        fake().fail_after = Some(position);
        let result = build();
        let reached = fake().fail_after.take().is_none();
        if let Err(error) = &result {
            assert!(
                reached && error.code() == Some(2),
                "call {position}: {error}"
            );
            errors += 1;
        }
        drop(result);
        assert_eq!((fake().live(), open_files()), before, "call {position}");
        assert_eq!(
            (current(), count("CloseHandle")),
            (context, handles),
            "call {position}"
        );
        if !reached {
            break;
        }
    }
    assert!(errors >= 2);
}
