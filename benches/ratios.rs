//! `cargo bench -- [FILTER...]`: runs each benchmark beside its baseline and records the two.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use crosswire_benches::{BENCHMARKS, Bench, Benchmark, MISSED, Reports, Results, bar};

/// Runs Crosswire's benchmarks, each beside its baseline.
#[derive(Parser)]
struct Args {
    /// Run only benchmarks whose names contain one of these
    filters: Vec<String>,
    /// Filters are whole names
    #[arg(long)]
    exact: bool,
    /// The folder whose ratios.json takes the results
    #[arg(long, default_value = "../target")]
    out: PathBuf,
    /// Print the names and run nothing
    #[arg(long)]
    list: bool,
    /// Print the recorded results and run nothing. Fails if any misses its bar
    #[arg(long)]
    table: bool,
    /// Measure. `cargo bench` passes this, and `cargo test --benches` does not
    #[arg(long)]
    bench: bool,
    #[command(flatten)]
    reports: Reports,
}

impl Args {
    fn selects(&self, name: &str) -> bool {
        let matches = |filter: &String| name == filter || !self.exact && name.contains(filter);
        self.filters.is_empty() || self.filters.iter().any(matches)
    }
}

fn measure(benchmark: &Benchmark, reports: &Reports, results: &Results) -> anyhow::Result<()> {
    let ratio = (benchmark.run)(&Bench::new(benchmark.name, reports))?;
    results.record(benchmark.name, ratio)
}

fn main() -> anyhow::Result<ExitCode> {
    let args = Args::parse();
    let results = Results::in_folder(&args.out);
    let mut chosen: Vec<_> = BENCHMARKS.iter().filter(|b| args.selects(b.name)).collect();
    let mut code = ExitCode::SUCCESS;
    if args.table {
        let table = results.table(bar, |name| args.selects(name))?;
        print!("{table}");
        if table.contains(MISSED) {
            code = ExitCode::FAILURE;
        }
    } else if args.list || !args.bench {
        chosen.iter().for_each(|b| println!("{}", b.name));
    } else {
        anyhow::ensure!(
            !chosen.is_empty(),
            "no benchmark matches {:?}",
            args.filters
        );
        if args.filters.is_empty()
            && let Err(error) = crosswire::Gpu::open()
        {
            eprintln!("Only the planner's benchmarks will run, since the rest need a GPU: {error}");
            chosen.retain(|benchmark| !benchmark.needs_gpu);
        }
        let mut measured = Vec::new();
        for benchmark in chosen {
            match measure(benchmark, &args.reports, &results) {
                Ok(()) => measured.push(benchmark.name),
                Err(error) => {
                    eprintln!("{}: {error:#}", benchmark.name);
                    code = ExitCode::FAILURE;
                }
            }
        }
        args.reports.finish();
        print!("{}", results.table(bar, |name| measured.contains(&name))?);
    }
    Ok(code)
}
