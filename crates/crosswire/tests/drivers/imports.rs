//! Descriptors, contexts and pointers that Crosswire shares with the rest of the process.

use crosswire::Gpu;
use crosswire_cuda::{Context, DeviceMemory};
use crosswire_fake_drivers::{State, fake, with_fake_driver};

use crate::scene::{Scene, current_context, kernel, on_a_gpu, open, set_current_context};
use crate::support::{PATIENCE, descriptors, import_and_drop, refused};

#[test]
fn importing_and_dropping_leaks_and_closes_nothing() {
    on_a_gpu(|gpu| {
        import_and_drop(&gpu, 1)?;
        let before = (descriptors(), fake().live());
        import_and_drop(&gpu, 1000)?;
        assert_eq!((descriptors(), fake().live()), before);
        let names = fake().take_names().into_iter();
        assert_eq!(
            names
                .filter(|&name| name == "cuImportExternalMemory")
                .count(),
            1001
        );
        Ok(())
    });
}

#[test]
fn another_librarys_pointers_work_in_its_context_alone_which_stays_current() {
    with_fake_driver(|| {
        let primary = Context::primary(0).unwrap();
        // SAFETY: the fake's contexts live for ever.
        let own = unsafe { Context::from_raw(State::foreign_context(0) as _) }.unwrap();
        for (theirs, given) in [(&primary, false), (&own, false), (&own, true)] {
            set_current_context(theirs.raw() as u64);
            let memory = DeviceMemory::new(theirs, 16).unwrap();
            let builder = Gpu::builder().timeout(PATIENCE);
            let gpu = match given {
                // SAFETY: as above.
                true => unsafe { builder.cuda_context(theirs.raw()) }.open(),
                false => builder.open(),
            };
            let gpu = gpu.unwrap();
            // SAFETY: the memory has four words, and outlives the wrapper.
            let wrapped = unsafe { gpu.wrap_device_ptr::<u32>("theirs", memory.pointer(), 4, ()) };
            match given || theirs.is_primary() {
                true => assert_eq!(wrapped.unwrap().device_ptr(), memory.pointer()),
                false => drop(refused(wrapped, &["\"theirs\"", "contexts differ"])),
            }
            Scene::new(&gpu).unwrap().check(1).unwrap();
            drop(gpu);
            assert_eq!(current_context(), theirs.raw() as u64);
        }
    });
}

#[test]
fn a_closure_cannot_launch_another_gpus_kernel() {
    on_a_gpu(|gpu| {
        let (theirs, mut graph) = (kernel(&open()?)?, gpu.graph());
        let x = graph.buffer::<u32>("x", 4);
        graph.cuda("launch", x.write(), move |cuda, x| {
            // SAFETY: the drivers run no kernel.
            Ok(unsafe { cuda.launch(&theirs, 4, (&x, 1u32, 4u32)) }?)
        });
        refused(
            graph.compile()?.submit(())?.wait(),
            &["\"launch\"", "another `Gpu`"],
        );
        Ok(())
    });
}
