//! A tensor on disk, read and converted in parallel into the caller's memory.

use std::path::Path;
use std::sync::Arc;

use half::{bf16, f16};
use rayon::prelude::*;
use safetensors::Dtype;

use super::shard::Shard;
use crate::{DType, Error, Float, Result};

/// Elements that one thread reads at a time: enough to hide the system call, and few enough
/// that a conversion's scratch stays in cache.
const CHUNK: usize = 1 << 18;

/// A handle to one tensor of a [`Checkpoint`](crate::Checkpoint). It keeps its file open, and
/// any number of threads may read through it at once.
#[derive(Clone)]
pub struct Tensor {
    shard: Arc<Shard>,
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    offset: u64,
}

impl Tensor {
    pub(super) fn new(shard: &Arc<Shard>, name: &str) -> Result<Self> {
        let error = |problem: String| Error::tensor(&shard.path, name, problem);
        let info = shard.header.info(name);
        let info = info.ok_or_else(|| error("is missing".into()))?;
        let dtype = match info.dtype {
            Dtype::F16 => DType::F16,
            Dtype::BF16 => DType::BF16,
            Dtype::F32 => DType::F32,
            other => {
                return Err(error(format!(
                    "is {other:?}; only F16, BF16 and F32 are supported"
                )));
            }
        };
        Ok(Self {
            shard: shard.clone(),
            name: name.into(),
            dtype,
            shape: info.shape.clone(),
            offset: info.data_offsets.0 as u64,
        })
    }

    /// The tensor's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file that holds it.
    pub fn path(&self) -> &Path {
        &self.shard.path
    }

    /// The type that it is stored in.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its shape, outermost dimension first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Reads the whole tensor as `T`.
    pub fn to_vec<T: Float>(&self) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(self.len());
        self.read(0, &mut values)?;
        Ok(values)
    }

    /// Fills `dst` with the elements from `start` on, as `T`, in the current rayon pool.
    pub fn read<T: Float>(&self, start: usize, dst: &mut [T]) -> Result<()> {
        if start.saturating_add(dst.len()) > self.len() {
            let (len, wanted) = (self.len(), dst.len());
            let problem =
                format!("has {len} elements, but {wanted} from {start} on were asked for");
            return Err(Error::tensor(self.path(), &self.name, problem));
        }
        let chunks = dst.par_chunks_mut(CHUNK).enumerate();
        chunks.try_for_each(|(i, dst)| {
            let offset = self.offset + ((start + i * CHUNK) * self.dtype.size()) as u64;
            match self.dtype {
                same if same == T::DTYPE => self.shard.read(offset, bytemuck::cast_slice_mut(dst)),
                DType::F16 => self.convert::<f16, T>(offset, dst),
                DType::BF16 => self.convert::<bf16, T>(offset, dst),
                DType::F32 => self.convert::<f32, T>(offset, dst),
            }
        })
    }

    fn convert<Stored: Float, T: Float>(&self, offset: u64, dst: &mut [T]) -> Result<()> {
        let mut stored: Vec<Stored> = bytemuck::zeroed_vec(dst.len());
        self.shard
            .read(offset, bytemuck::cast_slice_mut(&mut stored))?;
        T::narrow(&Stored::widened(&stored), dst);
        Ok(())
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}{:?}", self.name, self.dtype, self.shape)
    }
}
