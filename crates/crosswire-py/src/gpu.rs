//! The device, and the programs and traces that are made on it.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use crosswire::ConstantValue;
use crosswire::bytemuck::pod_collect_to_vec;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyFloat;

use crate::error::{Raise, invalid};
use crate::fork::note_open;
use crate::interpreter::{Owned, interruptible};

/// Seconds, of which infinity is as many as there can be.
pub fn duration(seconds: f64) -> PyResult<Duration> {
    match seconds >= 0.0 {
        true => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        false => Err(invalid(format!("a time-out cannot be {seconds} seconds"))),
    }
}

/// Source text, or a binary.
#[derive(FromPyObject)]
enum Code {
    Text(String),
    Binary(Vec<u8>),
}

/// A value for a shader's constant or push constant. A `bool` is an integer in Python.
pub struct Constant(pub ConstantValue);

impl FromPyObject<'_, '_> for Constant {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        // A failed conversion would take as long as a launch, so a float does not try one.
        let whole = (!value.is_instance_of::<PyFloat>()).then(|| value.extract().ok());
        Ok(Self(match whole.flatten() {
            Some(whole) => ConstantValue::Integer(whole),
            None => ConstantValue::Float(value.extract()?),
        }))
    }
}

/// A shader's code, its entry point and its constants.
type Source = (Code, Option<String>, Vec<(String, Constant)>);

fn shader((code, entry, constants): Source) -> PyResult<crosswire::Shader> {
    let mut shader = match code {
        Code::Text(text) => crosswire::Shader::wgsl(text),
        Code::Binary(bytes) if bytes.len().is_multiple_of(4) => {
            // SAFETY: the package's documentation hands this contract on to its user.
            unsafe { crosswire::Shader::spirv(pod_collect_to_vec(&bytes)) }
        }
        Code::Binary(_) => return Err(invalid("SPIR-V is a whole number of 4-byte words")),
    };
    for (name, Constant(value)) in constants {
        shader = shader.constant(name, value);
    }
    Ok(entry.into_iter().fold(shader, crosswire::Shader::entry))
}

/// A compute shader, ready for `Graph.dispatch`.
#[pyclass(frozen, module = "crosswire")]
pub struct Shader(pub Owned<crosswire::CompiledShader>);

/// A vertex and a fragment shader, ready for `Graph.draw`.
#[pyclass(frozen, module = "crosswire")]
pub struct Program(pub Owned<crosswire::Program>);

#[pyclass(frozen, module = "crosswire._native")]
pub struct Kernel(pub Owned<crosswire::CompiledKernel>);

#[pyclass(frozen, module = "crosswire._native")]
pub struct Gpu(pub Owned<crosswire::Gpu>);

impl Gpu {
    /// Makes something on the device, which may take long.
    pub fn make<T: Send + 'static>(
        &self,
        py: Python<'_>,
        make: impl FnOnce(&crosswire::Gpu) -> crosswire::Result<T> + Send + 'static,
    ) -> PyResult<Owned<T>> {
        let gpu = self.0.live()?.clone();
        interruptible(py, move || make(&gpu))?
            .raise()
            .map(Owned::new)
    }
}

#[pymethods]
impl Gpu {
    #[new]
    fn new(
        py: Python<'_>,
        switches: [bool; 3],
        device: Option<usize>,
        timeout: f64,
        validate: Option<bool>,
        require_vulkan: Vec<String>,
    ) -> PyResult<Self> {
        use crosswire::GpuBuilder;
        note_open()?;
        let [software, cuda_only, inlining] = switches;
        let mut builder = crosswire::Gpu::builder().timeout(duration(timeout)?);
        builder = device.into_iter().fold(builder, GpuBuilder::device);
        builder = validate.into_iter().fold(builder, GpuBuilder::validate);
        builder = builder.require_vulkan(require_vulkan);
        if software {
            builder = builder.software();
        }
        if cuda_only {
            builder = builder.cuda_only();
        }
        if !inlining {
            builder = builder.without_inlining();
        }
        let gpu = interruptible(py, || builder.open())?.raise()?;
        Ok(Self(Owned::new(gpu)))
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn has_vulkan(&self) -> bool {
        self.0.has_vulkan()
    }

    fn ordinal(&self) -> Option<usize> {
        self.0.cuda_ordinal()
    }

    fn compute_capability(&self) -> Option<(u32, u32)> {
        self.0.compute_capability()
    }

    fn memory(&self, py: Python<'_>) -> PyResult<[u64; 5]> {
        let gpu = self.0.live()?;
        let now = py.detach(|| gpu.memory());
        Ok([
            now.device,
            now.pinned,
            now.peak_device,
            now.peak_pinned,
            now.allocations,
        ])
    }

    fn shader(&self, py: Python<'_>, source: Source) -> PyResult<Shader> {
        let source = shader(source)?;
        self.make(py, |gpu| gpu.shader(source)).map(Shader)
    }

    fn program(&self, py: Python<'_>, vertex: Source, fragment: Source) -> PyResult<Program> {
        let (vertex, fragment) = (shader(vertex)?, shader(fragment)?);
        self.make(py, |gpu| gpu.program(vertex, fragment))
            .map(Program)
    }

    fn kernel(
        &self,
        py: Python<'_>,
        code: Code,
        ptx: bool,
        entry: String,
        options: Vec<String>,
    ) -> PyResult<Kernel> {
        let kernel = match code {
            Code::Text(text) if ptx => crosswire::Kernel::ptx(text, entry),
            Code::Text(text) => crosswire::Kernel::cuda_c(text, entry),
            // SAFETY: the package's documentation hands this contract on to its user.
            Code::Binary(bytes) => unsafe { crosswire::Kernel::cubin(bytes, entry) },
        };
        let kernel = options.into_iter().fold(kernel, crosswire::Kernel::option);
        self.make(py, |gpu| gpu.kernel(kernel)).map(Kernel)
    }

    /// A kernel that stores its second argument, of this size, in its first. It needs no NVRTC.
    fn storing_kernel(&self, py: Python<'_>, bytes: usize) -> PyResult<Kernel> {
        let code = include_str!("store.ptx").replace("BYTES", &bytes.to_string());
        self.kernel(py, Code::Text(code), true, "store".into(), Vec::new())
    }
}

#[pyclass(frozen, module = "crosswire._native")]
pub struct Trace(Owned<Mutex<Option<crosswire::Trace>>>);

impl Trace {
    fn take(&self) -> PyResult<crosswire::Trace> {
        let trace = self.0.live()?.lock().take();
        trace.ok_or_else(|| invalid("the trace has already finished"))
    }
}

#[pymethods]
impl Trace {
    #[new]
    fn new(py: Python<'_>, gpu: &Gpu) -> PyResult<Self> {
        gpu.make(py, |gpu| Ok(Mutex::new(Some(gpu.trace()?))))
            .map(Self)
    }

    fn finish(&self, py: Python<'_>) -> PyResult<String> {
        let trace = self.take()?;
        interruptible(py, || trace.finish())?.raise()
    }

    /// Fails with `OSError`, and goes on recording, if the file cannot be made.
    fn write_to(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.0.live()?;
        let file = py.detach(|| File::create(path))?;
        let trace = self.take()?;
        interruptible(py, || trace.write_to(file))?.raise()
    }
}
