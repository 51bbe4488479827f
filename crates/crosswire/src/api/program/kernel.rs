//! Kernels: their source, and what they compile to.

use std::sync::Arc;

use super::twin::TwinFn;
use crate::device::{Device, KernelCode, KernelSource, LoadedKernel};
use crate::error::Result;
use crate::lower::steps::Twin;

/// A CUDA kernel's source, for [`Gpu::kernel`](crate::Gpu::kernel).
#[derive(Clone)]
pub struct Kernel {
    source: KernelSource,
    twin: Option<Twin>,
}

/// A kernel, ready for [`Graph::launch`](crate::Graph::launch).
#[derive(Clone)]
pub struct CompiledKernel {
    pub(crate) loaded: Arc<LoadedKernel>,
    pub(crate) twin: Option<Twin>,
}

impl Kernel {
    /// CUDA C++, which NVRTC compiles. `entry` is a name as C++ would write it: `square`,
    /// `ops::add`, `norm<__half>`.
    ///
    /// Arguments are checked against its real signature, element types and constness included.
    pub fn cuda_c(source: impl Into<String>, entry: impl Into<String>) -> Self {
        Self::of(KernelCode::CudaC(source.into()), entry.into())
    }

    /// PTX text. Arguments are checked for number and size, and as floats or integers.
    pub fn ptx(source: impl Into<String>, entry: impl Into<String>) -> Self {
        Self::of(KernelCode::Ptx(source.into()), entry.into())
    }

    /// A cubin for this GPU. Arguments are checked for number and size.
    ///
    /// # Safety
    ///
    /// The bytes are a cubin as NVIDIA's tools write it: the driver trusts its contents.
    pub unsafe fn cubin(bytes: impl Into<Vec<u8>>, entry: impl Into<String>) -> Self {
        Self::of(KernelCode::Cubin(bytes.into()), entry.into())
    }

    /// Adds an NVRTC option, such as `-DTILE=64`.
    #[must_use]
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.source.options.push(option.into());
        self
    }

    /// The same computation on the host, which [`Gpu::software`](crate::Gpu::software) runs instead.
    ///
    /// ```
    /// # use crosswire::Kernel;
    /// # const SOURCE: &str = "";
    /// // __global__ void square(const float* x, float* y, unsigned n)
    /// let square = Kernel::cuda_c(SOURCE, "square").twin(|x: &[f32], y: &mut [f32], n: u32| {
    ///     (0..n as usize).for_each(|i| y[i] = x[i] * x[i]);
    /// });
    /// ```
    #[must_use]
    pub fn twin<Marker>(mut self, twin: impl TwinFn<Marker>) -> Self {
        self.twin = Some(twin.erase().0);
        self
    }

    fn of(code: KernelCode, entry: String) -> Self {
        let options = Vec::new();
        Self {
            source: KernelSource {
                code,
                entry,
                options,
            },
            twin: None,
        }
    }
}

impl CompiledKernel {
    /// The bytes of local memory that each thread uses, as for registers that the compiler spilled.
    /// Any keep the kernel from being inlined. The software path gives `None`.
    #[doc(hidden)]
    pub fn local_bytes(&self) -> Option<u32> {
        let function = self.loaded.function.as_ref()?;
        Some(function.attributes().local_bytes)
    }

    pub(crate) fn all(device: &Device, kernels: Vec<Kernel>) -> Result<Vec<Self>> {
        let sources: Vec<_> = kernels.iter().map(|kernel| &kernel.source).collect();
        // SAFETY: `Kernel::cubin` asks this of its caller.
        let loaded = unsafe { device.load_kernels(&sources) }?
            .into_iter()
            .map(Arc::new);
        let twins = kernels.into_iter().map(|kernel| kernel.twin);
        Ok(loaded
            .zip(twins)
            .map(|(loaded, twin)| Self { loaded, twin })
            .collect())
    }
}
