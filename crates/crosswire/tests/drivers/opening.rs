//! Machines on which the two APIs do not simply meet.

use std::time::Duration;

use crosswire::{ErrorKind, Gpu, Kernel};
use crosswire_fake_drivers::{Adapter, Side, fake, with_fake_driver};

use crate::scene::{Scene, on_a_gpu};
use crate::support::refused;

#[test]
fn devices_in_opposite_orders_are_paired_by_uuid() {
    with_fake_driver(|| {
        let gpu = Gpu::open().unwrap();
        assert_eq!((gpu.name(), gpu.cuda_ordinal()), ("First", Some(0)));
        drop(gpu);
        let gpu = Gpu::builder().device(1).open().unwrap();
        assert_eq!((gpu.name(), gpu.cuda_ordinal()), ("Second", Some(1)));
        Scene::new(&gpu).unwrap().check(1).unwrap();
    });
}

#[test]
fn cuda_beside_software_vulkan_lists_both_sides_and_the_missing_driver() {
    with_fake_driver(|| {
        let (name, uuid, software) = (c"llvmpipe", 0x11, true);
        fake().adapters = vec![Adapter {
            name,
            uuid,
            software,
        }];
        let help = "NVIDIA's Vulkan driver is missing";
        let parts = ["llvmpipe (software", "0: Fake GPU", "1: Fake GPU", help];
        assert_eq!(refused(Gpu::open(), &parts).kind(), ErrorKind::Unavailable);
    });
}

#[test]
fn a_semaphore_that_imports_but_never_signals_is_found_at_set_up() {
    with_fake_driver(|| {
        for (mute, stalled, way) in [
            (false, Some(Side::Vulkan), "from Vulkan to the host"),
            (false, Some(Side::Cuda), "from Vulkan to CUDA"),
            (true, None, "from Vulkan to CUDA"),
        ] {
            fake().mute = mute;
            fake().stalled = stalled;
            let opened = Gpu::builder().timeout(Duration::from_millis(100)).open();
            let error = refused(opened, &["did not pass", way, "100ms"]);
            assert_eq!(error.kind(), ErrorKind::Unavailable);
            assert!(
                fake().restart().contains(&"Semaphore"),
                "a driver may still signal it"
            );
        }
    });
}

#[test]
fn set_up_passes_a_signal_to_cuda_and_back() {
    on_a_gpu(|_gpu| {
        let (submit, wait, signal) = (
            "vkQueueSubmit2",
            "cuWaitExternalSemaphoresAsync",
            "cuSignalExternalSemaphoresAsync",
        );
        let mut names = fake().take_names();
        names.retain(|name| [submit, wait, signal].contains(name));
        assert_eq!(names, [submit, wait, signal, submit]);
        Ok(())
    });
}

#[test]
fn ptx_that_is_newer_than_the_driver_gives_both_versions() {
    on_a_gpu(|gpu| {
        let ptx = include_str!("../graphs/programs/store.ptx").replace("7.0", "99.1");
        let loaded = gpu.kernel(Kernel::ptx(ptx, "store"));
        let error = refused(loaded, &["version 99.1", "CUDA 13.0"]);
        assert_eq!(error.kind(), ErrorKind::Compile);
        Ok(())
    });
}
