//! Safetensors checkpoints: one file, or shards under an index.

mod shard;
mod tensor;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Config, Error, Result};
use shard::{Contents, Shard};
pub use tensor::Tensor;

const SINGLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// The tensors of a model. Opening reads and checks the headers; data is read on demand.
///
/// A checkpoint remembers which tensors were asked for, so that [`finish`](Self::finish) can
/// refuse one that holds weights which the model would silently leave out.
#[derive(Debug)]
pub struct Checkpoint {
    /// The index, or the only file.
    path: PathBuf,
    shard_of: BTreeMap<String, Arc<Shard>>,
    used: Mutex<BTreeSet<String>>,
}

impl Checkpoint {
    /// Opens a `.safetensors` file, or a folder with `model.safetensors` or
    /// `model.safetensors.index.json`. As in transformers, the single file wins over an index.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let holds = |name: &str| path.join(name).symlink_metadata().is_ok();
        if !path.is_dir() {
            Self::single(path)
        } else if holds(SINGLE) {
            Self::single(&path.join(SINGLE))
        } else if holds(INDEX) {
            Self::sharded(path)
        } else {
            let mut problem = format!("holds neither {SINGLE} nor {INDEX}");
            if holds("pytorch_model.bin") || holds("pytorch_model.bin.index.json") {
                problem +=
                    "\nhelp: PyTorch's pickle files are not read; save the model as safetensors";
            }
            Err(Error::file(path, problem))
        }
    }

    /// Takes the contents of a `.safetensors` file, as from `include_bytes!`. Errors call it `name`.
    pub fn from_bytes(name: &str, bytes: impl Into<Cow<'static, [u8]>>) -> Result<Self> {
        Shard::new(Path::new(name), Contents::Memory(bytes.into())).map(Self::of)
    }

    /// The files that an index names, without repeats. Each lies inside the index's folder.
    pub fn shard_names(index: impl AsRef<Path>) -> Result<Vec<String>> {
        let files: BTreeSet<_> = weight_map(index.as_ref())?.into_values().collect();
        Ok(files.into_iter().collect())
    }

    fn single(path: &Path) -> Result<Self> {
        Shard::open(path).map(Self::of)
    }

    fn of(shard: Shard) -> Self {
        let shard = Arc::new(shard);
        let names = shard.header.offset_keys().into_iter();
        Self {
            path: shard.path.clone(),
            shard_of: names.map(|name| (name, shard.clone())).collect(),
            used: Mutex::default(),
        }
    }

    fn sharded(folder: &Path) -> Result<Self> {
        let path = folder.join(INDEX);
        let mut shards = BTreeMap::new();
        let mut shard_of = BTreeMap::new();
        for (name, file) in weight_map(&path)? {
            if !shards.contains_key(&file) {
                shards.insert(file.clone(), Arc::new(Shard::open(&folder.join(&file))?));
            }
            let shard = &shards[&file];
            if shard.header.info(&name).is_none() {
                let problem = format!("is missing, though {INDEX} puts it in this file");
                return Err(Error::tensor(&shard.path, &name, problem));
            }
            shard_of.insert(name, shard.clone());
        }
        Ok(Self {
            path,
            shard_of,
            used: Mutex::default(),
        })
    }

    /// Every tensor's name, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.shard_of.keys().map(String::as_str)
    }

    /// Whether there is a tensor of this name. It does not count as used.
    pub fn contains(&self, name: &str) -> bool {
        self.shard_of.contains_key(name)
    }

    /// The tensor `name`, whatever its shape. It now counts as used.
    pub fn get(&self, name: &str) -> Result<Tensor> {
        let missing = || Error::tensor(&self.path, name, "is missing");
        let tensor = Tensor::new(self.shard_of.get(name).ok_or_else(missing)?, name)?;
        self.used.lock().insert(name.into());
        Ok(tensor)
    }

    /// The tensor `name`, which must have this shape. It now counts as used.
    pub fn tensor(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let tensor = self.get(name)?;
        if tensor.shape() != shape {
            let found = tensor.shape();
            let problem = format!("has shape {found:?}, but the config implies {shape:?}");
            return Err(Error::tensor(tensor.path(), name, problem));
        }
        Ok(tensor)
    }

    /// Counts as used every tensor whose name passes `leftover`, such as a saved buffer.
    pub fn ignore(&self, leftover: impl Fn(&str) -> bool) {
        let names: Vec<_> = self.names().filter(|name| leftover(name)).collect();
        self.used.lock().extend(names.into_iter().map(String::from));
    }

    /// Fails, naming it, if a tensor was neither asked for nor ignored.
    pub fn finish(&self) -> Result<()> {
        let used = self.used.lock();
        let mut unused = self
            .shard_of
            .iter()
            .filter(|(name, _)| !used.contains(*name));
        let Some((name, shard)) = unused.next() else {
            return Ok(());
        };
        let others = match unused.count() {
            0 => String::new(),
            count => format!(", nor are {count} more"),
        };
        let problem = format!("is not used by the model that the config describes{others}");
        Err(Error::tensor(&shard.path, name, problem))
    }
}

/// An index's map from tensor to file.
fn weight_map(path: &Path) -> Result<BTreeMap<String, String>> {
    let index = Config::open(path)?;
    let map: BTreeMap<String, String> = index.require("weight_map")?;
    let inside = |file: &str| {
        let mut parts = Path::new(file).components();
        !file.is_empty()
            && parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    };
    match map.values().find(|file| !inside(file)) {
        Some(file) => {
            let problem = format!("names {file:?}, which is not a file in the model's folder");
            Err(index.error("weight_map", problem))
        }
        None => Ok(map),
    }
}
