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
    /// Whether it needs an NVIDIA GPU.
    pub needs_gpu: bool,
    /// Sets both sides up and measures them.
    pub run: fn(&Bench) -> Result<Ratio>,
}

impl Benchmark {
    /// A line of [`BENCHMARKS`](crate::BENCHMARKS).
    pub const fn new(name: &'static str, bar: Bar, run: fn(&Bench) -> Result<Ratio>) -> Self {
        Self {
            name,
            bar,
            needs_gpu: true,
            run,
        }
    }

    /// Marks it as one that any machine can run.
    pub const fn without_gpu(self) -> Self {
        Self {
            needs_gpu: false,
            ..self
        }
    }
}

/// The options of criterion's reports, which are in `target/criterion`.
#[derive(Clone, clap::Args)]
pub struct Reports {
    /// Draw no plots
    #[arg(long)]
    noplot: bool,
    /// Keep the times under this name, and compare with those that had it
    #[arg(long, value_name = "NAME", default_value = "base")]
    save_baseline: String,
    /// Compare with the times that were kept under this name, and leave them as they are
    #[arg(long, value_name = "NAME", conflicts_with = "save_baseline")]
    baseline: Option<String>,
}

impl Reports {
    /// Writes the page that links to every report.
    pub fn finish(&self) {
        self.criterion().final_summary();
    }

    fn criterion(&self) -> Criterion {
        let criterion = Criterion::default()
            .nresamples(2000)
            .sample_size(10)
            .warm_up_time(Duration::from_millis(100))
            .measurement_time(Duration::from_millis(750));
        let criterion = match self.baseline.clone() {
            Some(name) => criterion.retain_baseline(name, false),
            None => criterion.save_baseline(self.save_baseline.clone()),
        };
        if self.noplot {
            criterion.without_plots()
        } else {
            criterion
        }
    }
}

/// Measures for one benchmark.
pub struct Bench {
    name: String,
    reports: Reports,
}

impl Bench {
    /// Reports under `name`.
    pub fn new(name: impl Into<String>, reports: &Reports) -> Self {
        let (name, reports) = (name.into(), reports.clone());
        Self { name, reports }
    }

    /// The same for one of several comparisons that make up a benchmark.
    pub fn part(&self, name: &str) -> Self {
        Self::new(format!("{}_{name}", self.name), &self.reports)
    }

    /// The median time of each side, in microseconds, over about two seconds or twenty turns.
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
            Ok([ours().context("Crosswire's side failed")?, baseline])
        };
        // The first turn pays for allocation and recording.
        turn()?;

        let mut turns = Vec::new();
        let mut failure = None;
        let mut criterion = self.reports.criterion();
        let mut group = criterion.benchmark_group(&self.name);
        group.sampling_mode(SamplingMode::Flat);
        for (side, name) in ["ours", "baseline"].into_iter().enumerate() {
            group.bench_function(name, |bencher| {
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
                    turns[first..].iter().map(|times| times[side]).sum()
                });
            });
        }
        group.finish();
        if let Some(failure) = failure {
            return Err(failure);
        }
        let (ours, baseline) = turns.into_iter().map(<(_, _)>::from).unzip();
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
