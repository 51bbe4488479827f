//! Graphs that hang in hand-written interop. The drivers report any wait that comes before its signal.

use std::sync::mpsc;

use crosswire_fake_drivers::{Side, fake};

use crate::scene::{kernel, on_a_gpu, stir};
use crate::support::{PATIENCE, crossing};

const WAIT: &str = "cuWaitExternalSemaphoresAsync";
const LAUNCH: &str = "cuLaunchKernelEx";

/// How often each of these was called since the last count.
fn calls<const N: usize>(names: [&str; N]) -> [usize; N] {
    let called = fake().take_names();
    names.map(|name| called.iter().filter(|call| **call == name).count())
}

/// A module load, a free and a long queue of launches would each block behind a parked wait.
#[test]
fn cuda_sees_none_of_5000_kernels_until_their_producer_returns() {
    on_a_gpu(|gpu| {
        let (stirring, mut graph) = (kernel(&gpu)?, gpu.graph());
        let (x, dropped) = (
            graph.buffer("x", 4),
            gpu.persistent::<u32>("dropped", 2 << 20)?,
        );
        let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel());
        graph.upload("slow producer", x, move |_, _| {
            enter.send(())?;
            Ok(released.recv_timeout(PATIENCE)?)
        });
        (0..5000).for_each(|_| stir(&mut graph, "stir", &stirring, x));
        let pipeline = graph.compile_with(crossing())?;
        fake().calls.clear();

        let run = pipeline.submit(())?;
        entered.recv_timeout(PATIENCE).unwrap();
        drop(dropped);
        let _other = std::thread::scope(|scope| scope.spawn(|| kernel(&gpu)).join().unwrap())?;
        assert_eq!(
            calls(["cuMemFree_v2", "cuModuleLoadData", WAIT, LAUNCH]),
            [1, 1, 0, 0]
        );
        release.send(()).unwrap();
        run.wait()?;
        assert_eq!(calls([WAIT, LAUNCH]), [1, 5000]);
        Ok(())
    });
}

#[test]
fn twelve_crossing_chains_are_issued_whole_while_either_side_stands_still() {
    on_a_gpu(|gpu| {
        let stirring = kernel(&gpu)?;
        for side in [Side::Vulkan, Side::Cuda] {
            let mut graph = gpu.graph();
            for _ in 0..12 {
                let [x, y] = ["x", "y"].map(|label| graph.buffer::<u32>(label, 4));
                graph.fill("fill", x, 0);
                for _ in 0..3 {
                    stir(&mut graph, "stir", &stirring, x);
                    graph.copy("copy", x, y);
                }
            }
            let pipeline = graph.compile_with(crossing().group(false))?;
            assert_eq!(pipeline.plan().crossings(), 72);
            fake().calls.clear();
            fake().stalled = Some(side);
            let run = pipeline.submit(())?;
            run.semaphores()?;
            assert_eq!((calls([LAUNCH]), run.is_done()), ([36], false));
            // No signal is left unsent, so the drivers need no further call to finish.
            let mut drivers = fake();
            drivers.stalled = None;
            assert_eq!(drivers.lagging(), 0);
            drop(drivers);
            run.wait()?;
        }
        Ok(())
    });
}
