//! Measures Crosswire and a baseline in turns, under criterion.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use criterion::{Criterion, SamplingMode};

use crate::results::{Bar, Ratio};

/// What a sample takes once a side has failed.
const PAUSE: Duration = Duration::from_millis(20);

/// A named comparison and the bar that it should clear.
pub struct Benchmark {
    pub(crate) bar: Bar,
    /// Its key in ratios.json.
    pub name: &'static str,
    /// Sets both sides up and measures them.
    pub run: fn(&Bench) -> Result<Ratio>,
}

impl Benchmark {
    /// A line of [`BENCHMARKS`](crate::BENCHMARKS).
    pub const fn new(name: &'static str, bar: Bar, run: fn(&Bench) -> Result<Ratio>) -> Self {
        Self { name, bar, run }
    }
}

/// Measures for one benchmark.
pub struct Bench {
    name: &'static str,
}

impl Bench {
    /// Reports under `name`.
    pub fn new(name: &'static str) -> Self {
        Self { name }
    }

    /// The median time of each side, in microseconds, over about two seconds or ten turns.
    ///
    /// A side does its work once, checks the output, and returns how long the work took. The sides
    /// take turns, so that clocks and other users of the machine affect both alike.
    pub fn compare(
        &self,
        mut ours: impl FnMut() -> Result<Duration>,
        mut baseline: impl FnMut() -> Result<Duration>,
    ) -> Result<Ratio> {
        let mut turn = || -> Result<_> {
            let baseline = baseline().context("the baseline failed")?;
            Ok((ours().context("Crosswire's side failed")?, baseline))
        };
        // The first turn pays for allocation and recording.
        turn()?;

        let mut turns = Vec::new();
        let mut failure = None;
        let mut criterion = Criterion::default()
            .without_plots()
            .nresamples(2000)
            .sample_size(10)
            .warm_up_time(Duration::from_millis(200))
            .measurement_time(Duration::from_millis(1500));
        let mut group = criterion.benchmark_group(self.name);
        group.sampling_mode(SamplingMode::Flat);
        group.bench_function("ours", |bencher| {
            bencher.iter_custom(|count| {
                let first = turns.len();
                if failure.is_none() {
                    let mut record = |_| turn().map(|times| turns.push(times));
                    failure = (0..count).try_for_each(&mut record).err();
                }
                if failure.is_some() {
                    // Criterion cannot be stopped, and its warm-up ends only as time passes.
                    std::thread::sleep(PAUSE);
                    return PAUSE;
                }
                turns[first..].iter().map(|(ours, _)| ours).sum()
            });
        });
        group.finish();
        if let Some(failure) = failure {
            return Err(failure);
        }
        let (ours, baseline) = turns.into_iter().unzip();
        Ok(Ratio {
            ours: median(ours).as_secs_f64() * 1e6,
            baseline: median(baseline).as_secs_f64() * 1e6,
            unit: "us",
        })
    }
}

/// Does `work`, and returns how long it took and what it gave.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(Duration, T)> {
    let start = Instant::now();
    let output = work()?;
    Ok((start.elapsed(), output))
}

/// The median of `count` calls of `side`, in a row.
///
/// A turn starts with the GPU in the other side's context. Short work repeats, so that this one
/// switch is not counted.
pub fn median_of(count: usize, mut side: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    Ok(median((0..count).map(|_| side()).collect::<Result<_>>()?))
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
