//! The weights of a PyTorch model that is offloaded.

use std::sync::Arc;

use crosswire_layers::streaming::on_demand::{Budget, OnDemand, Weight};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::error::{Raise, invalid};
use crate::gpu::Gpu;
use crate::interpreter::{Owned, interruptible};
use crate::memory::HostData;

/// The bytes in a size such as `4GiB`.
#[pyfunction]
pub fn parse_size(text: &str) -> PyResult<u64> {
    crosswire_layers::parse_size(text).map_err(|problem| invalid(format!("{text:?}: {problem}")))
}

#[pyclass(frozen, module = "crosswire._native")]
pub struct Weights(Owned<Mutex<OnDemand>>);

impl Weights {
    /// Calls `work` without the GIL, which the lock's holder might otherwise wait for.
    fn with<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut OnDemand) -> R + Send,
    ) -> PyResult<R> {
        let weights = self.0.live()?;
        Ok(py.detach(|| work(&mut weights.lock())))
    }
}

#[pymethods]
impl Weights {
    /// Each weight comes with whether it is bf16.
    #[new]
    fn new(
        py: Python<'_>,
        gpu: &Gpu,
        weights: Vec<(HostData, bool)>,
        vram: usize,
        beside: usize,
        together: usize,
    ) -> PyResult<Self> {
        // The last reference goes on this thread, which has the GIL and so frees the tensors at once.
        let (gpu, weights) = (gpu.0.live()?.clone(), Arc::new(weights));
        let (budget, shared) = (
            Budget {
                vram,
                beside,
                together,
            },
            weights.clone(),
        );
        let planned = interruptible(py, move || {
            let weights = shared.iter().map(|(data, is_bf16)| Weight {
                bytes: data.bytes(),
                is_bf16: *is_bf16,
            });
            OnDemand::plan(&gpu, &Vec::from_iter(weights), budget)
        });
        Ok(Self(Owned::new(Mutex::new(planned?.raise()?))))
    }

    /// The bytes that are resident and that are streamed, and all that count against the budget.
    fn residency(&self, py: Python<'_>) -> PyResult<[u64; 3]> {
        let all = self.with(py, |weights| weights.residency())?;
        Ok([all.plain + all.packed, all.streamed(), all.vram])
    }

    fn streamed_share(&self, py: Python<'_>, weight: usize) -> PyResult<Option<f64>> {
        self.with(py, |weights| weights.streamed_share(weight))
    }

    fn misses(&self, py: Python<'_>) -> PyResult<u64> {
        self.with(py, |weights| weights.misses())
    }

    fn load(&self, py: Python<'_>, given: Vec<(usize, HostData)>) -> PyResult<()> {
        let given = Vec::from_iter(given.iter().map(|(weight, data)| (*weight, data.bytes())));
        self.with(py, |weights| weights.load(&given))?.raise()
    }

    fn release(&self, py: Python<'_>, weight: usize) -> PyResult<()> {
        self.with(py, |weights| weights.release(weight))?.raise()
    }

    fn span(
        &self,
        py: Python<'_>,
        weight: usize,
        start: usize,
        end: usize,
    ) -> PyResult<(usize, usize)> {
        let span = self.with(py, |weights| weights.span(weight, start..end))?;
        Ok((span.start, span.end))
    }

    fn fetch(
        &self,
        py: Python<'_>,
        weight: usize,
        span: (usize, usize),
        to: u64,
        stream: usize,
    ) -> PyResult<()> {
        // SAFETY: the package passes PyTorch's current stream, and a new tensor of the span's size.
        let fetch = |weights: &mut OnDemand| unsafe {
            weights.fetch(weight, span.0..span.1, to, stream as _)
        };
        self.with(py, fetch)?.raise()
    }
}
