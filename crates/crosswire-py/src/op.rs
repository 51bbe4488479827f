//! A shader that runs on PyTorch's tensors and stream.

use crosswire::{DirectBinding, DirectBuffer};
use pyo3::prelude::*;

use crate::args::number_name;
use crate::error::Raise;
use crate::gpu::{Constant, Gpu, Shader};
use crate::interpreter::Owned;

#[pyclass(frozen, module = "crosswire._native")]
pub struct DirectShader(Owned<crosswire::DirectShader>);

#[pymethods]
impl DirectShader {
    #[new]
    fn new(py: Python<'_>, gpu: &Gpu, shader: &Shader) -> PyResult<Self> {
        let shader = shader.0.clone();
        gpu.make(py, move |gpu| crosswire::DirectShader::new(gpu, &shader))
            .map(Self)
    }

    /// Each buffer's name and dtypes, and whether the shader reads it and writes it.
    fn bindings(&self) -> Vec<(String, Vec<&'static str>, bool, bool)> {
        let describe = |binding: DirectBinding| {
            let dtypes = binding.numbers.into_iter().map(number_name).collect();
            (binding.name, dtypes, binding.reads, binding.writes)
        };
        self.0.bindings().into_iter().map(describe).collect()
    }

    /// The name and the dtype of each number of its push constants.
    fn numbers(&self) -> Vec<(String, &'static str)> {
        let numbers = self.0.numbers().into_iter();
        numbers
            .map(|(name, number)| (name, number_name(number)))
            .collect()
    }

    /// A buffer is its address, its bytes and the length of its rows.
    fn run(
        &self,
        py: Python<'_>,
        stream: usize,
        threads: [i64; 3],
        buffers: Vec<(u64, u64, u32)>,
        numbers: Vec<Constant>,
    ) -> PyResult<()> {
        let shader = self.0.live()?;
        let buffer = |(address, bytes, row)| DirectBuffer {
            address,
            bytes,
            row,
        };
        let buffers = Vec::from_iter(buffers.into_iter().map(buffer));
        let numbers = Vec::from_iter(numbers.into_iter().map(|Constant(value)| value));
        // SAFETY: the package passes PyTorch's current stream and tensors that may be used on it, of
        // which it has just allocated those that are written.
        py.detach(|| unsafe { shader.run(stream as _, threads, &buffers, &numbers) })
            .raise()
    }
}
