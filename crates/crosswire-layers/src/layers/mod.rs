//! Layers: functions that add steps to a graph, each with a host twin.

mod activation;
mod linear;
mod norm;
mod patches;

use std::marker::PhantomData;

use crosswire::{CompiledKernel, Gpu, Kernel};

use crate::blas::{Blas, WORKSPACE_BYTES};
use crate::{Error, Float, Result};
pub use activation::Activation;
pub use linear::Linear;
pub(crate) use norm::MAX_WIDTH;
pub use norm::Norm;
pub use patches::PatchEmbedding;

/// One source, so that NVRTC parses the headers once.
const SOURCE: &str = concat!(
    "#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n",
    include_str!("activation.cu"),
    include_str!("norm.cu"),
    include_str!("patches.cu"),
);

/// The layers' kernels, compiled for one GPU and one storage type.
///
/// Each method checks its buffers' lengths, adds steps named after `name` to the graph, and
/// returns a new transient buffer. Matrices are row-major with one token a row. Arithmetic is in
/// `f32`. Weights are ordinary buffers: import a persistent one, or upload to a ring slot.
#[derive(Clone)]
pub struct Layers<T> {
    blas: Blas,
    /// The CUDA context that `blas` belongs to.
    context: Option<usize>,
    workspace_bytes: usize,
    activate: CompiledKernel,
    norm: CompiledKernel,
    unfold: CompiledKernel,
    add_positions: CompiledKernel,
    first_rows: CompiledKernel,
    storage: PhantomData<T>,
}

impl<T: Float> Layers<T> {
    /// Compiles the kernels. Use the result only with graphs of this `gpu`.
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let kernel =
            |name: &str| Kernel::cuda_c(SOURCE, format!("{name}<{}>", T::DTYPE.cuda_name()));
        let kernels = gpu.kernels(vec![
            kernel("activate").twin(activation::twin::<T>),
            kernel("normalise").twin(norm::twin::<T>),
            kernel("unfold").twin(patches::unfold::<T>),
            kernel("add_positions").twin(patches::add_positions::<T>),
            kernel("first_rows").twin(patches::first_rows::<T>),
        ])?;
        Ok(Self {
            blas: Blas::default(),
            context: gpu.raw_cuda_context().map(<*mut _>::addr),
            workspace_bytes: if gpu.is_software() {
                256
            } else {
                WORKSPACE_BYTES
            },
            activate: kernels[0].clone(),
            norm: kernels[1].clone(),
            unfold: kernels[2].clone(),
            add_positions: kernels[3].clone(),
            first_rows: kernels[4].clone(),
            storage: PhantomData,
        })
    }
}

/// Kernels and shaders index with 32 bits.
const MAX_ELEMENTS: usize = i32::MAX as usize;

pub(crate) fn invalid(name: &str, problem: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("layer {name:?}: {problem}"))
}

/// The number of elements in a tensor of this shape, if a kernel can index it.
pub(crate) fn elements(name: &str, shape: &[usize]) -> Result<usize> {
    let count = shape
        .iter()
        .try_fold(1usize, |count, &n| count.checked_mul(n));
    count
        .filter(|count| (1..=MAX_ELEMENTS).contains(count))
        .ok_or_else(|| {
            invalid(
                name,
                format!("a tensor of shape {shape:?} must have 1 to {MAX_ELEMENTS} elements"),
            )
        })
}

/// How many rows of `width` make up the `len` elements of `what`.
pub(crate) fn rows(name: &str, what: &str, len: usize, width: usize) -> Result<usize> {
    if width == 0 || !len.is_multiple_of(width) {
        let problem =
            format!("{what} has {len} elements, which is not a whole number of rows of {width}");
        return Err(invalid(name, problem));
    }
    Ok(elements(name, &[len])? / width)
}

/// Checks that `what`, if there is one, has `expected` elements.
pub(crate) fn expect_len(
    name: &str,
    what: &str,
    len: Option<usize>,
    expected: usize,
) -> Result<()> {
    match len {
        Some(len) if len != expected => Err(invalid(
            name,
            format!("{what} has {len} elements, but needs {expected}"),
        )),
        _ => Ok(()),
    }
}
