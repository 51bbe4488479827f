//! Memory that outlives graphs: persistent buffers and images, pinned memory, and callers' tensors.

use crosswire::Persistent;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::args::ImageDesc;
use crate::error::Raise;
use crate::gpu::Gpu;
use crate::interpreter::{Owned, interruptible};

/// An array or a tensor with no gaps, then its address and its size in bytes.
#[derive(FromPyObject)]
pub struct HostData(#[expect(dead_code)] Py<PyAny>, usize, usize);

impl HostData {
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the array that `self` holds has these bytes, and its address is not null.
        unsafe { std::slice::from_raw_parts(self.1 as *const u8, self.2) }
    }
}

#[pyclass(frozen, weakref, module = "crosswire._native")]
pub struct Memory(pub Owned<Persistent<u8>>);

#[pymethods]
impl Memory {
    #[new]
    fn new(py: Python<'_>, gpu: &Gpu, label: String, bytes: usize) -> PyResult<Self> {
        gpu.make(py, move |gpu| gpu.persistent(label, bytes))
            .map(Self)
    }

    #[staticmethod]
    fn wrap(
        py: Python<'_>,
        gpu: &Gpu,
        label: String,
        owner: Py<PyAny>,
        address: u64,
        bytes: usize,
    ) -> PyResult<Self> {
        let gpu = gpu.0.live()?;
        // SAFETY: `owner` keeps the memory valid, the package gives one tensor one wrapper at a
        // time, and its documentation asks the user to leave the tensor alone during the run.
        let wrapped = py.detach(|| unsafe { gpu.wrap_device_ptr(label, address, bytes, owner) });
        Ok(Self(Owned::new(wrapped.raise()?)))
    }

    fn address(&self) -> u64 {
        self.0.device_ptr()
    }

    fn write(&self, py: Python<'_>, start: usize, data: HostData) -> PyResult<()> {
        let memory = self.0.live()?.clone();
        interruptible(py, move || memory.write(start, data.bytes()))?.raise()
    }

    fn read<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyByteArray>> {
        let memory = self.0.live()?.clone();
        let bytes = interruptible(py, move || memory.read(..))?.raise()?;
        Ok(PyByteArray::new(py, &bytes))
    }
}

#[pyclass(frozen, module = "crosswire._native")]
pub struct StoredImage(pub Owned<crosswire::PersistentImage>);

#[pymethods]
impl StoredImage {
    #[new]
    fn new(py: Python<'_>, gpu: &Gpu, label: String, desc: &ImageDesc) -> PyResult<Self> {
        let desc = desc.0;
        gpu.make(py, move |gpu| gpu.persistent_image(label, desc))
            .map(Self)
    }

    fn write(&self, py: Python<'_>, level: u32, data: HostData) -> PyResult<()> {
        let image = self.0.live()?.clone();
        interruptible(py, move || image.write(level, data.bytes()))?.raise()
    }

    fn read<'py>(&self, py: Python<'py>, level: u32) -> PyResult<Bound<'py, PyByteArray>> {
        let image = self.0.live()?.clone();
        let bytes = interruptible(py, move || image.read(level))?.raise()?;
        Ok(PyByteArray::new(py, &bytes))
    }

    fn generate_mips(&self, py: Python<'_>) -> PyResult<()> {
        let image = self.0.live()?.clone();
        interruptible(py, move || image.generate_mips())?.raise()
    }
}

#[pyclass(frozen, module = "crosswire._native")]
pub struct Pinned(pub Owned<crosswire::Pinned<u8>>);

#[pymethods]
impl Pinned {
    #[new]
    fn new(py: Python<'_>, gpu: &Gpu, data: HostData) -> PyResult<Self> {
        let copy = move |gpu: &crosswire::Gpu| {
            let mut pinned = gpu.pinned(data.bytes().len())?;
            pinned.copy_from_slice(data.bytes());
            Ok(pinned.freeze())
        };
        gpu.make(py, copy).map(Self)
    }
}
