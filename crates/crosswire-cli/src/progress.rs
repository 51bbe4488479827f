//! Progress on stderr: a bar on a terminal, and a line every few seconds elsewhere.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::console::note;

const LINE_INTERVAL: Duration = Duration::from_secs(5);

/// Progress towards a known total. The bar is cleared when this is dropped.
pub struct Progress {
    bar: ProgressBar,
    last_line: Instant,
}

impl Progress {
    /// Progress through `total` things.
    pub fn items(label: &str, total: u64) -> Self {
        Self::new(label, total, "{msg} [{bar:30}] {pos}/{len}, {eta} left")
    }

    /// Progress through `total` bytes.
    #[cfg(feature = "hub")]
    pub fn bytes(label: &str, total: u64) -> Self {
        Self::new(
            label,
            total,
            "{msg} [{bar:30}] {bytes}/{total_bytes}, {eta} left",
        )
    }

    fn new(label: &str, total: u64, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        let bar = ProgressBar::new(total)
            .with_style(style.progress_chars("=> "))
            .with_message(label.to_owned())
            .with_finish(ProgressFinish::AndClear);
        Self {
            bar,
            last_line: Instant::now(),
        }
    }

    /// Records how much is done.
    pub fn set(&mut self, done: u64) {
        self.bar.set_position(done);
        if !std::io::stderr().is_terminal() && self.last_line.elapsed() > LINE_INTERVAL {
            let total = self.bar.length().unwrap_or(0).max(1);
            note!("{}: {}%", self.bar.message(), done * 100 / total);
            self.last_line = Instant::now();
        }
    }

    /// Hides the bar while `print` writes to the terminal.
    pub fn suspend<R>(&self, print: impl FnOnce() -> R) -> R {
        self.bar.suspend(print)
    }
}
