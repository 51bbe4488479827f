//! Downloads from Hugging Face into the cache that its other clients share.

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result};
use crosswire_layers::Checkpoint;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError};

use crate::console::note;
use crate::progress::Progress;

/// Files below this size arrive too quickly to be worth a word.
const QUIET_BYTES: u64 = 1 << 20;

/// Fetches a model's config, weights and those of `extras` that it has. Returns their folder.
pub fn download(model: &str, extras: &[&str]) -> Result<PathBuf> {
    let (owner, name) = hf_hub::split_id(model);
    let repository = HFClientSync::new()?.model(owner, name);
    let offline = std::env::var("HF_HUB_OFFLINE")
        .is_ok_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()));
    let fetch = |file: &str| {
        let reporter = Reporter {
            label: format!("downloading {model}/{file}"),
            progress: Mutex::default(),
        };
        let request = repository.download_file().filename(file);
        request.local_files_only(offline).progress(reporter).send()
    };
    let failed = |file: &str| format!("could not download {file} of {model}");
    let optional = |file: &str| match fetch(file) {
        Ok(path) => Ok(Some(path)),
        Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. }) => Ok(None),
        Err(error) => Err(error).with_context(|| failed(file)),
    };

    let config = fetch("config.json").with_context(|| {
        format!("there is no folder {model}, and Hugging Face did not provide it")
    })?;
    for file in extras {
        optional(file)?;
    }
    if optional("model.safetensors")?.is_none() {
        let index = optional("model.safetensors.index.json")?;
        let index = index.with_context(|| format!("{model} has no safetensors weights"))?;
        for shard in Checkpoint::shard_names(index)? {
            fetch(&shard).with_context(|| failed(&shard))?;
        }
    }
    Ok(config.parent().context("the cache has no folder")?.into())
}

struct Reporter {
    label: String,
    progress: Mutex<Option<Progress>>,
}

impl ProgressHandler for Reporter {
    fn on_progress(&self, event: &ProgressEvent) {
        let (done, total) = match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) => match files.first() {
                Some(file) => (file.bytes_completed, file.total_bytes),
                None => return,
            },
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            }) => (*bytes_completed, *total_bytes),
            _ => return,
        };
        let Ok(mut progress) = self.progress.lock() else {
            return;
        };
        // A cached file is complete at its first event.
        if progress.is_none() && done < total && total >= QUIET_BYTES {
            note!("{} ({})", self.label, indicatif::HumanBytes(total));
            *progress = Some(Progress::bytes(&self.label, total));
        }
        if let Some(progress) = &mut *progress {
            progress.set(done);
        }
    }
}
