//! ratios.json, and the table that sets its entries against their bars.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

/// How the table marks a bar that is not met.
pub const MISSED: &str = "MISSED";

/// What the two sides cost. Lower is better.
#[derive(Clone, Copy, Debug)]
pub struct Ratio {
    /// Crosswire's cost.
    pub ours: f64,
    /// The baseline's cost.
    pub baseline: f64,
    /// The unit of both.
    pub unit: &'static str,
}

impl Ratio {
    /// The cost of one item, when each side did `items`.
    pub fn per(self, items: usize) -> Self {
        Self {
            ours: self.ours / items as f64,
            baseline: self.baseline / items as f64,
            ..self
        }
    }
}

/// What a benchmark should reach.
#[derive(Clone, Copy, Debug)]
pub enum Bar {
    /// Ours costs at most this many times the baseline.
    AtMost(f64),
    /// The baseline costs at least this many times ours.
    Faster(f64),
    /// Ours costs at least this much less, in the benchmark's unit.
    Saves(f64),
    /// The figure is only recorded.
    None,
}

impl Bar {
    fn judge(self, ours: f64, baseline: f64) -> String {
        let (bar, met) = match self {
            Self::AtMost(times) => (format!("at most {times}x"), ours <= baseline * times),
            Self::Faster(times) => (format!("{times}x faster"), ours * times <= baseline),
            Self::Saves(amount) => (format!("{amount} less"), ours + amount <= baseline),
            Self::None => return String::new(),
        };
        let verdict = match met {
            true => "met",
            false if baseline.is_nan() => "no baseline yet",
            false => MISSED,
        };
        format!("{bar}: {verdict}")
    }
}

/// A ratios.json, which other programs add to as well.
pub struct Results {
    file: PathBuf,
}

impl Results {
    /// The one in `folder`. Neither has to exist yet.
    pub fn in_folder(folder: &Path) -> Self {
        let file = folder.join("ratios.json");
        Self { file }
    }

    fn read(&self) -> Result<Map<String, Value>> {
        let entries = match fs::read(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Map::new()),
            bytes => bytes.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        };
        entries.with_context(|| format!("cannot read {}", self.file.display()))
    }

    /// Sets the entry `name` and keeps the rest.
    pub fn record(&self, name: &str, ratio: Ratio) -> Result<()> {
        let mut entries = self.read()?;
        let entry = json!({"ours": ratio.ours, "baseline": ratio.baseline, "unit": ratio.unit});
        entries.insert(name.into(), entry);
        let text = serde_json::to_string_pretty(&entries)? + "\n";
        let draft = self.file.with_extension("draft");
        (self.file.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::write(&draft, text))
            .and_then(|()| fs::rename(&draft, &self.file))
            .with_context(|| format!("cannot write {}", self.file.display()))
    }

    /// A line for each entry that is `shown`, set against the `bar` of its name.
    pub fn table(&self, bar: fn(&str) -> Bar, shown: impl Fn(&str) -> bool) -> Result<String> {
        let mut table = format!("{:24}{:>12}{:>12}\n", "", "ours", "baseline");
        for (name, entry) in self.read()?.iter().filter(|(name, _)| shown(name)) {
            let [ours, baseline] =
                ["ours", "baseline"].map(|side| entry[side].as_f64().unwrap_or(f64::NAN));
            let unit = entry["unit"].as_str().unwrap_or_default();
            let ratio = if ours * 1.5 < baseline {
                format!("{:.2}x less", baseline / ours)
            } else {
                format!("{:.3}x", ours / baseline)
            };
            let verdict = bar(name).judge(ours, baseline);
            writeln!(
                table,
                "{name:24}{ours:12.2}{baseline:12.2} {unit:4}{ratio:14}{verdict}"
            )?;
        }
        Ok(table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_is_met_at_its_value_and_missed_past_it() {
        for (bar, ours) in [
            (Bar::AtMost(1.5), 150.0),
            (Bar::Faster(4.0), 25.0),
            (Bar::Saves(30.0), 70.0),
        ] {
            assert!(bar.judge(ours, 100.0).ends_with("met"));
            assert!(bar.judge(ours + 0.1, 100.0).ends_with("MISSED"));
        }
    }

    #[test]
    fn recording_keeps_other_entries_and_a_damaged_file() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let results = Results::in_folder(&folder.path().join("new"));
        let ratio = |ours| Ratio {
            ours,
            baseline: 2.0,
            unit: "us",
        };
        for (name, ours) in [("a", 9.0), ("b", 3.0), ("a", 1.0)] {
            results.record(name, ratio(ours))?;
        }
        let entry = |ours: f64| json!({"ours": ours, "baseline": 2.0, "unit": "us"});
        assert_eq!(
            Value::from(results.read()?),
            json!({"a": entry(1.0), "b": entry(3.0)})
        );

        fs::write(&results.file, "{\"a\": ")?;
        assert!(results.record("b", ratio(1.0)).is_err());
        assert_eq!(fs::read_to_string(&results.file)?, "{\"a\": ");
        Ok(())
    }
}
