//! Devices, contexts, errors, and the search for libraries.

use crosswire_cuda::*;
use crosswire_fake_drivers::{State, fake, library_path, with_fake_driver};

use super::{count, current, make_current, with_context};
use crate::assert_says;

#[test]
fn a_missing_driver_is_an_error() {
    // SAFETY: the driver's initialisers may run at any time.
    let present = unsafe { cudarc::driver::sys::is_culib_present() };
    for result in [devices().map(drop), driver_version().map(drop)] {
        assert_eq!(matches!(result, Err(Error::NoDriver { .. })), !present);
    }
}

#[test]
fn devices_are_listed_without_a_context() {
    with_fake_driver(|| {
        let [first, second] = &devices().unwrap()[..] else {
            panic!("the fake has two")
        };
        assert_eq!(
            (first.name.as_str(), first.memory, first.multiprocessors),
            ("Fake GPU", 8 << 30, 132)
        );
        assert_eq!(
            (first.uuid, first.luid, first.compute_capability),
            ([0xa0; 16], None, (9, 0))
        );
        assert_eq!((second.ordinal, second.uuid), (1, [0xa1; 16]));
        assert_eq!(second.luid, Some([1, 2, 3, 4, 5, 6, 7, 8]));
        assert_eq!(count("cuDevicePrimaryCtxRetain"), 0);
        fake().version = 12_080;
        assert_eq!(driver_version().unwrap().to_string(), "12.8");
        assert_says(Context::primary(2), &["no CUDA device 2", "lists 2"]);
    });
}

#[test]
fn the_callers_context_is_current_after_every_call_and_drop() {
    with_fake_driver(|| {
        for theirs in [0, State::foreign_context(0), State::primary_context(0)] {
            make_current(theirs);
            let context = Context::primary(0).unwrap();
            assert_eq!(current(), theirs);
            let (stream, event) = (
                Stream::new(&context).unwrap(),
                Event::new(&context).unwrap(),
            );
            assert_eq!(
                fake().last("cuStreamCreate").inputs,
                [1u32.to_le_bytes()],
                "non-blocking"
            );
            drop(context);
            stream.record(&event).unwrap();
            assert_eq!(current(), theirs);
            drop((event, stream));
            assert_eq!((current(), fake().retained), (theirs, [0, 0]));
        }
    });
}

#[test]
fn calls_under_a_guard_switch_nothing() {
    with_context(|context| {
        let stream = Stream::new(context).unwrap();
        let _current = context.enter().unwrap();
        fake().calls.clear();
        stream.check().unwrap();
        assert_eq!(
            (count("cuStreamQuery"), count("cuCtxPushCurrent_v2")),
            (1, 0)
        );
    });
}

#[test]
fn a_borrowed_context_is_never_destroyed_and_a_primary_one_is_retained() {
    with_fake_driver(|| {
        // SAFETY: the fake's contexts live for ever.
        let borrow = || unsafe { Context::current() }.unwrap();
        assert_eq!(borrow(), None);
        make_current(State::foreign_context(1));
        let foreign = borrow().unwrap();
        assert_eq!((foreign.device().ordinal, foreign.is_primary()), (1, false));
        drop((Stream::new(&foreign).unwrap(), foreign));
        assert_eq!(count("cuDevicePrimaryCtxRetain"), 0);

        let primary = Context::primary(1).unwrap();
        make_current(primary.raw() as u64);
        let borrowed = borrow().unwrap();
        assert!(borrowed == primary && borrowed.is_primary());
        drop(primary);
        assert!(fake().retained[1] > 0);
    });
}

#[test]
fn another_contexts_objects_are_refused() {
    with_context(|ours| {
        // SAFETY: the fake's contexts live for ever.
        let theirs = unsafe { Context::from_raw(State::foreign_context(0) as _) }.unwrap();
        let event = Event::new(&theirs).unwrap();
        assert_says(
            Stream::new(ours).unwrap().record(&event),
            &["contexts differ", "event"],
        );

        let memory = DeviceMemory::new(&theirs, 100).unwrap();
        let start = memory.pointer();
        theirs.check_pointer(start + 10, 90).unwrap();
        assert_says(
            theirs.check_pointer(start + 10, 91),
            &["ends 90 bytes after"],
        );
        assert_says(ours.check_pointer(start, 1), &["contexts differ"]);
        assert_says(
            Context::primary(1).unwrap().check_pointer(start, 1),
            &["on CUDA device 0"],
        );
        assert_says(
            ours.check_pointer(0x1000, 1),
            &["0x1000 is not an address in CUDA memory"],
        );
    });
}

#[test]
fn errors_name_the_call_the_code_and_a_remedy() {
    with_context(|context| {
        let (stream, _current) = (Stream::new(context).unwrap(), context.enter().unwrap());
        fake().lost = Some(2);
        let error = DeviceMemory::new(context, 1).unwrap_err();
        assert!(!error.is_fatal());
        let parts = [
            "cuMemAlloc failed",
            "CUDA_ERROR_OUT_OF_MEMORY",
            "told to fail",
            "help: free",
        ];
        assert_says(Err::<(), _>(error), &parts);

        fake().lost = Some(123_456);
        assert_says(stream.check(), &["unknown code (123456)"]);
        fake().lost = Some(700);
        assert!(stream.check().unwrap_err().is_fatal());
        fake().lost = None;
        fake().busy = true;
        assert!(stream.check().is_ok() && !stream.is_idle().unwrap());
        // The fake lacks this function, as an old driver might lack another.
        assert_says(context.memory_info(), &["no function cuMemGetInfo_v2"]);
    });
}

#[test]
fn libraries_are_found_in_wheels_and_suit_the_driver() {
    with_fake_driver(|| {
        let folder = tempfile::tempdir().unwrap();
        let place = |path: &str| {
            let path = folder.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::os::unix::fs::symlink(library_path(), &path).unwrap();
            path
        };
        // SAFETY: this test makes the files, and none has an initialiser of its own.
        let find = |name| unsafe { find_library(name) };
        let found = || find("sample").unwrap().path().to_owned();
        // SAFETY: this process runs one test, and no other thread reads the environment.
        unsafe {
            std::env::set_var("VIRTUAL_ENV", folder.path().join("venv"));
            std::env::set_var("CROSSWIRE_CUDA_ROOT", folder.path().join("root"));
        }
        let wheel = place("venv/lib/python3.13/site-packages/nvidia/sample/lib/libsample.so.12");
        assert_eq!(found(), wheel);
        let (old, new) = (
            place("root/lib/libsample.so.12"),
            place("root/lib/libsample.so.13"),
        );
        assert_eq!(found(), new);
        fake().version = 12_090;
        assert_eq!(found(), old);

        std::fs::write(old.with_file_name("libbroken.so.12"), "half a download").unwrap();
        assert_says(find("broken"), &["libbroken.so.12 did not load"]);
    });
}
