//! The real executor over software Vulkan, with its threads and the callers' in many orders.
//!
//! Each order also has to end with every thread gone, or shuttle reports a deadlock.
//! `CROSSWIRE_CASES` sets how many orders each test tries.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use crosswire_vulkan::{Device, Instance, Queue};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::thread::spawn;
use shuttle::{Config, FailurePersistence, MaxSteps, Runner};

use super::{DROP_WAKE_UP, Monitor};
use crate::{
    Error, ErrorKind, Gate, Gpu, Input, Options, Output, Pipeline, Result, Run, StepResult,
};

const NEVER: Duration = Duration::from_secs(3600);
const STEPS: [&str; 3] = ["load", "double", "record"];

fn explore(test: fn(Gpu) -> Result<()>) {
    static DEVICE: LazyLock<Arc<Device>> = LazyLock::new(|| {
        let instance = Instance::new(false).unwrap();
        let adapters = instance.adapters().unwrap();
        Device::new(
            instance,
            &adapters[0],
            false,
            &crosswire_vulkan::requirements(false),
        )
        .unwrap()
    });
    let once = move || {
        let queue = DEVICE.queue(Queue::Main).clone();
        let builder = Gpu::builder().software().vulkano_queues(queue, []);
        test(builder.timeout(NEVER).open().unwrap()).unwrap();
    };
    let cases = std::env::var("CROSSWIRE_CASES").map_or(200, |cases| cases.parse().unwrap());
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    config.max_steps = MaxSteps::FailAfter(1_000_000);
    config.failure_persistence = FailurePersistence::None;
    LazyLock::force(&DEVICE);
    // The second keeps a thread off the processor for long stretches, which the first rarely does.
    Runner::new(RandomScheduler::new_from_seed(1, cases / 2), config.clone()).run(once);
    Runner::new(PctScheduler::new_from_seed(1, 4, cases / 2), config).run(once);
}

/// What one run does: the number that it doubles, and something to call in each of its closures.
struct Order(u32, Box<dyn Fn(&str) -> StepResult + Send + Sync>);

/// A gate, a host step, an upload, a twin, a Vulkan closure and a download, through one ring slot.
struct Chain {
    pipeline: Pipeline,
    order: Input<Order>,
    gate: Gate,
    result: Output<u32>,
}

impl Chain {
    fn new(gpu: &Gpu, timeout: Duration) -> Result<Self> {
        let mut graph = gpu.graph();
        let (order, gate) = (graph.input::<Order>("order"), graph.gate("go"));
        let x = graph.ring::<u32>("x", 1, 1).slot(0);
        let load = graph.upload("load", x, move |context, x| {
            x[0] = context.input(order)?.0;
            context.input(order)?.1("load")
        });
        load.after(gate);
        let double = graph.cuda("double", x.update(), |_, _| Err("no CUDA".into()));
        double.twin(move |context, x| {
            x[0] *= 2;
            context.input(order)?.1("double")
        });
        graph.vulkan("record", x.update(), move |vulkan, _| {
            vulkan.input(order)?.1("record")
        });
        let result = graph.output(x);
        let pipeline = graph.compile_with(Options::default().timeout(timeout))?;
        Ok(Self {
            pipeline,
            order,
            gate,
            result,
        })
    }

    fn submit(
        &self,
        number: u32,
        hook: impl Fn(&str) -> StepResult + Send + Sync + 'static,
    ) -> Result<Run> {
        self.pipeline
            .submit(self.order.set(Order(number, Box::new(hook))))
    }

    fn start(&self, number: u32) -> Result<Run> {
        let run = self.submit(number, |_| Ok(()))?;
        run.open(self.gate).map(|()| run)
    }

    fn check(&self, number: u32) -> Result<()> {
        assert_eq!(self.start(number)?.read(self.result)?, [2 * number]);
        Ok(())
    }
}

fn any_step() -> &'static str {
    use shuttle::rand::Rng;
    STEPS[shuttle::rand::thread_rng().gen_range(0..STEPS.len())]
}

/// A run that blocks in one of its closures until the monitor is set.
fn blocked(chain: &Chain) -> Result<(Run, Arc<Monitor<bool>>)> {
    let (latch, at) = (Arc::new(Monitor::default()), any_step());
    let inside = latch.clone();
    let run = chain.submit(4, move |step| {
        inside.until(|open: &mut bool| (*open || step != at).then_some(Ok(())))
    })?;
    run.open(chain.gate).map(|()| (run, latch))
}

/// Counts its drops, and takes the executor's lock then, as a user's destructor may.
#[derive(Debug)]
struct Witness(Arc<AtomicU32>, std::sync::Weak<crate::exec::Executor>);

impl Drop for Witness {
    fn drop(&mut self) {
        self.1.upgrade().inspect(|executor| executor.poll());
        self.0.fetch_add(1, SeqCst);
    }
}

impl std::fmt::Display for Witness {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("planted")
    }
}

impl std::error::Error for Witness {}

fn two_submitters(gpu: Gpu) -> Result<()> {
    let chain = Arc::new(Chain::new(&gpu, NEVER)?);
    let callers = [1, 2].map(|number| {
        let chain = chain.clone();
        spawn(move || chain.check(number).and(chain.check(number + 10)))
    });
    drop((chain, gpu));
    (callers.into_iter()).try_for_each(|caller| caller.join().unwrap())
}

#[test]
fn callers_submit_at_once_and_the_last_one_closes_the_gpu() {
    explore(two_submitters);
}

#[test]
#[should_panic(expected = "deadlock")]
fn control_a_dropped_wake_up_is_caught() {
    explore(|gpu| {
        DROP_WAKE_UP.set(Some(3));
        let chain = std::mem::ManuallyDrop::new(Chain::new(&gpu, NEVER)?);
        (0..3).try_for_each(|number| chain.check(number))
    });
}

#[test]
fn gates_open_and_drop_on_other_threads() {
    explore(|gpu| {
        let chain = Chain::new(&gpu, NEVER)?;
        let [first, dropped, last] = [1, 2, 3].map(|n| chain.submit(n, |_| Ok(())).unwrap());
        for (run, opens) in [(&last, true), (&dropped, false), (&first, true)] {
            let opener = run.opener(chain.gate)?;
            spawn(move || opens.then(|| opener.open()));
        }
        assert_eq!(last.read(chain.result)?, [6]);
        assert_eq!(dropped.wait().unwrap_err().step(), Some("go"));
        assert_eq!(first.read(chain.result)?, [2]);
        Ok(())
    });
}

#[test]
fn a_failure_spares_the_next_run_and_destructors_run_outside_the_lock() {
    explore(|gpu| {
        let (chain, at) = (Chain::new(&gpu, NEVER)?, any_step());
        let drops = Arc::new(AtomicU32::new(0));
        let input = Witness(drops.clone(), Arc::downgrade(gpu.executor()));
        let bad = chain.submit(1, move |step| {
            let input = &input;
            match step == at {
                true => Err(Witness(input.0.clone(), input.1.clone()).into()),
                false => Ok(()),
            }
        })?;
        bad.open(chain.gate)?;
        let reader = spawn(move || assert_eq!(bad.wait().unwrap_err().step(), Some(at)));
        chain.check(2)?;
        reader.join().unwrap();
        drop((chain, gpu));
        assert_eq!(drops.load(SeqCst), 2, "the input and the error");
        Ok(())
    });
}

#[test]
fn a_time_out_leaves_the_run_going() {
    explore(|gpu| {
        let chain = Chain::new(&gpu, NEVER)?;
        let (run, latch) = blocked(&chain)?;
        run.set_timeout(Duration::ZERO);
        let early = run.wait().unwrap_err();
        assert!(early.to_string().contains(" of run 0 "), "{early}");
        spawn(move || latch.change(|open| *open = true));
        let racing = run.wait().map_err(|error| error.kind());
        assert!(matches!(racing, Ok(()) | Err(ErrorKind::TimedOut)));
        run.set_timeout(NEVER);
        assert_eq!(run.read(chain.result)?, [8]);
        Ok(())
    });
}

#[test]
fn the_run_the_pipeline_the_gpu_and_an_opener_go_in_any_order() {
    explore(|gpu| {
        let chain = Chain::new(&gpu, NEVER)?;
        let (executor, result) = (Arc::downgrade(gpu.executor()), chain.result);
        let (started, gated) = (chain.start(1)?, chain.submit(2, |_| Ok(()))?);
        let opener = gated.opener(chain.gate)?;
        drop(chain.start(3)?);
        let threads = [
            spawn(move || drop(chain)),
            spawn(move || drop(gpu)),
            spawn(move || opener.open()),
            spawn(move || assert_eq!(started.read(result).unwrap(), [2])),
            spawn(move || match gated.read(result) {
                Ok(doubled) => assert_eq!(doubled, [4]),
                Err(error) => assert_eq!(error.step(), Some("go")),
            }),
        ];
        threads.into_iter().for_each(|t| t.join().unwrap());
        assert_eq!(executor.strong_count(), 0, "something outlived the handles");
        Ok(())
    });
}

#[test]
fn threads_that_outlive_the_gpu_finish_its_work_and_end() {
    explore(|gpu| {
        let chain = Chain::new(&gpu, Duration::ZERO)?;
        let (run, latch) = blocked(&chain)?;
        let ended = Arc::new(Monitor::default());
        let flag = ended.clone();
        let next = chain.submit(5, move |step| {
            flag.change(|ended| *ended |= step == "record");
            Ok(())
        })?;
        next.open(chain.gate)?;
        drop((run, next, chain, gpu));
        latch.change(|open| *open = true);
        ended.until(|ended: &mut bool| ended.then_some(Ok(())))
    });
}

#[test]
fn closing_waits_for_a_pipeline_that_a_closure_dropped() {
    explore(|gpu| {
        let home = Arc::new(Monitor::<Option<Chain>>::default());
        let (chain, at, inside) = (Chain::new(&gpu, NEVER)?, any_step(), home.clone());
        let run = chain.submit(1, move |step| {
            if step == at {
                drop(inside.until(Option::take));
            }
            Ok(())
        })?;
        let (opener, executor) = (run.opener(chain.gate)?, Arc::downgrade(gpu.executor()));
        home.change(|home| *home = Some(chain));
        opener.open();
        // Once the pipeline has let go of the `Gpu`, this thread has the last handle.
        run.semaphores()?;
        drop((run, gpu));
        assert_eq!(executor.strong_count(), 0, "threads outlived the `Gpu`");
        Ok(())
    });
}

#[test]
fn a_loss_at_any_moment_fails_the_unfinished_runs_and_all_later_ones() {
    explore(|gpu| {
        let (chain, executor) = (Chain::new(&gpu, NEVER)?, gpu.executor().clone());
        let (first, gated) = (chain.start(1)?, chain.submit(2, |_| Ok(()))?);
        // The twins' timeline never lags, so losing their side signals nothing over live work.
        let loser = spawn(move || {
            executor.lose(&Error::invalid("planted"), crosswire_scheduler::Api::Cuda)
        });
        match first.read(chain.result) {
            Ok(doubled) => assert_eq!(doubled, [2]),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Lost),
        }
        assert_eq!(gated.wait().unwrap_err().kind(), ErrorKind::Lost);
        assert_eq!(chain.start(3).unwrap_err().kind(), ErrorKind::Lost);
        loser.join().unwrap();
        Ok(())
    });
}

#[test]
fn each_callback_comes_once_whatever_ends_the_run_and_whoever_goes_first() {
    explore(|gpu| {
        let chain = Chain::new(&gpu, NEVER)?;
        let (heard, executor) = (
            Arc::new(Monitor::<Vec<_>>::default()),
            Arc::downgrade(gpu.executor()),
        );
        let (run, result) = (chain.submit(1, |_| Ok(()))?, chain.result);
        let opener = run.opener(chain.gate)?;
        // The gate is opened, or fails as the pipeline goes, while the callbacks are being added.
        let threads = [
            spawn(move || opener.open()),
            spawn(move || drop((chain, gpu))),
        ];
        let report = |which: &'static str| {
            let heard = heard.clone();
            move |result: Result<()>| heard.change(|heard| heard.push((which, result.is_ok())))
        };
        run.on_issued(report("issued"));
        run.on_done(report("done"));
        let is_ok = run.read(result).is_ok();
        drop(run);
        threads.into_iter().for_each(|t| t.join().unwrap());
        assert_eq!(executor.strong_count(), 0, "something outlived the handles");
        assert_eq!(*heard.0.lock(), [("issued", is_ok), ("done", is_ok)]);
        Ok(())
    });
}

#[test]
fn a_callback_waits_for_another_run_and_drops_the_last_handles() {
    explore(|gpu| {
        let (chain, heard) = (Chain::new(&gpu, NEVER)?, Arc::new(Monitor::default()));
        let (run, inside) = (chain.start(1)?, heard.clone());
        run.on_done(move |result| {
            let result = result.and_then(|()| chain.check(2));
            drop((chain, gpu));
            inside.change(|heard| *heard = Some(result));
        });
        drop(run);
        heard.until(Option::take)
    });
}
