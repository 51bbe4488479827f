//! Machines on which the two APIs do not simply meet.

use std::time::Duration;

use crosswire::{ErrorKind, Gpu};
use crosswire_fake_drivers::{Adapter, fake, with_fake_driver};

use crate::scene::{Scene, assert_says};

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
        let error = Gpu::open().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        let help = "NVIDIA's Vulkan driver is missing";
        assert_says(
            &error,
            &["llvmpipe (software", "0: Fake GPU", "1: Fake GPU", help],
        );
    });
}

#[test]
fn a_semaphore_that_imports_but_never_signals_is_found_at_set_up() {
    with_fake_driver(|| {
        fake().mute = true;
        let builder = Gpu::builder().timeout(Duration::from_millis(100));
        let error = builder.open().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert_says(&error, &["did not pass from Vulkan to CUDA", "100ms"]);
        assert!(
            fake().restart().contains(&"Semaphore"),
            "a driver may still signal it"
        );
    });
}
