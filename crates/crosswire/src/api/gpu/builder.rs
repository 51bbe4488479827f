//! Choosing what a `Gpu` is made of: our own devices, or an application's.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

use crosswire_cuda::Context;
use crosswire_vulkan::{Device as VulkanDevice, requirements};

use super::Gpu;
use super::survey::Survey;
use crate::api::vulkan::RawDevice;
use crate::device::Device;
use crate::error::{Error, ErrorKind, Lift, Result, ensure};

type Queues = Vec<Arc<vulkano::device::Queue>>;

/// Settings for a [`Gpu`].
#[must_use]
pub struct GpuBuilder {
    ordinal: Option<usize>,
    capability: Option<(u32, u32)>,
    software: bool,
    cuda_only: bool,
    inlining: bool,
    timeout: Duration,
    validate: bool,
    further: Vec<String>,
    queues: Option<Result<Queues>>,
    context: Option<Result<Context>>,
}

impl GpuBuilder {
    pub(super) fn new() -> Self {
        Self {
            ordinal: None,
            capability: None,
            software: false,
            cuda_only: false,
            inlining: true,
            timeout: Duration::from_secs(60),
            validate: std::env::var_os("CROSSWIRE_VALIDATE").is_some_and(|value| value == "1"),
            further: Vec::new(),
            queues: None,
            context: None,
        }
    }

    /// Picks the GPU by CUDA's number for it. Otherwise it is the first that both APIs list.
    pub fn device(mut self, ordinal: usize) -> Self {
        self.ordinal = Some(ordinal);
        self
    }

    /// Treats the GPU as an older one, from 7.5 on, to test code for a card that you do not have.
    ///
    /// [`Gpu::compute_capability`] reports it, CUDA C is built as its PTX, and its limit on shared
    /// memory holds. Libraries such as cuBLAS still see the real GPU. The software path ignores it.
    pub fn compute_capability(mut self, major: u32, minor: u32) -> Self {
        self.capability = Some((major, minor));
        self
    }

    /// Runs host twins in place of CUDA: see [`Gpu::software`].
    pub fn software(mut self) -> Self {
        self.software = true;
        self
    }

    /// Opens the GPU with CUDA alone, for a machine that has no Vulkan.
    ///
    /// Every shader, copy and fill is then [translated](crate::Options::translate). A graph is
    /// refused if it has a draw, a `vulkan` step or a shader that cannot be translated.
    pub fn cuda_only(mut self) -> Self {
        self.cuda_only = true;
        self
    }

    /// Leaves out the Vulkan extension that runs kernels inside Vulkan, so that none is inlined.
    ///
    /// While any device in the process has it, NVIDIA's driver refuses cuDNN's largest kernels, such
    /// as its attention for heads of 128 or more on an H100. `Options::inline(false)` does not help.
    pub fn without_inlining(mut self) -> Self {
        self.inlining = false;
        self
    }

    /// Sets how long a wait lasts unless its pipeline or run says otherwise. The default is a minute.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Turns on Vulkan's validation layer, whose errors then fail waits. On the software path it
    /// also compiles kernels, to check their arguments. `CROSSWIRE_VALIDATE=1` makes this the default.
    ///
    /// An application's vulkano instance enables the layer itself, with `VK_EXT_debug_utils`.
    pub fn validate(mut self, validate: bool) -> Self {
        self.validate = validate;
        self
    }

    /// Enables further Vulkan device extensions and features, for `vulkan` steps and SPIR-V shaders.
    ///
    /// Names are the specification's, such as `VK_KHR_ray_query` and `rayQuery`, and include whatever
    /// those depend on. Opening fails if the device lacks one, and says which.
    pub fn require_vulkan(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.further.extend(names.into_iter().map(Into::into));
        self
    }

    /// Uses an application's device, through its graphics and compute queue and up to two transfer
    /// queues. It needs what [`vulkan::requirements`](crate::vulkan::requirements) lists.
    ///
    /// Submissions take vulkano's lock on the queue, so the application may go on using it.
    #[cfg(feature = "vulkano-0_35")]
    pub fn vulkano_queues(
        mut self,
        main: Arc<vulkano::device::Queue>,
        transfer: impl IntoIterator<Item = Arc<vulkano::device::Queue>>,
    ) -> Self {
        self.queues = Some(Ok([main].into_iter().chain(transfer).collect()));
        self
    }

    /// Uses an application's device, given as raw handles from the system's Vulkan loader.
    ///
    /// # Safety
    ///
    /// The handles are as described, and outlive the `Gpu` and all that is made from it. The
    /// application uses the same queues only within [`Gpu::with_queues_locked`].
    pub unsafe fn raw_vulkan(mut self, device: &RawDevice) -> Self {
        // SAFETY: the caller vouches for the handles.
        self.queues = Some(unsafe { VulkanDevice::wrap(&device.0) }.lift());
        self
    }

    /// Uses an application's `CUcontext`. Otherwise it is the device's primary context, which the
    /// CUDA runtime, cudarc and PyTorch use too.
    ///
    /// # Safety
    ///
    /// The context outlives the `Gpu` and all that is made from it.
    pub unsafe fn cuda_context(mut self, context: *mut c_void) -> Self {
        // SAFETY: the caller vouches for the context.
        self.context = Some(unsafe { Context::from_raw(context) }.lift());
        self
    }

    /// Opens the GPU, and checks that semaphores pass both ways.
    pub fn open(self) -> Result<Gpu> {
        // Threads that start NVIDIA's drivers at the same moment have been seen to stop for good.
        static OPENING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let _one_at_a_time = OPENING.lock();
        let given = self.context.transpose()?.filter(|_| !self.software);
        let ordinal = given
            .as_ref()
            .map(|context| context.device().ordinal)
            .or(self.ordinal);
        ensure!(
            !self.cuda_only || (!self.software && self.queues.is_none() && self.further.is_empty()),
            "`cuda_only` cannot go with `software`, with `require_vulkan` or with an application's Vulkan device"
        );
        ensure!(
            self.inlining || self.queues.is_none(),
            "`without_inlining` cannot change a Vulkan device that already exists\n\
             help: create it with `without_inlining` of `vulkan::Requirements`, or of wgpu's `LinkBuilder`"
        );
        let (device, paired) = match self.queues.transpose()? {
            Some(queues) => {
                let device =
                    VulkanDevice::adopt(queues, !self.software, self.validate, &self.further)
                        .lift()?;
                let pair = || {
                    Survey::beside(device.adapter())
                        .pair(ordinal)
                        .map(|(ordinal, _)| ordinal)
                };
                let paired = (!self.software).then(pair).transpose()?;
                (Some(device), paired)
            }
            None if self.software => (
                Some(any_device(
                    &Survey::new(self.validate, false),
                    &self.further,
                )?),
                None,
            ),
            None if self.cuda_only => (None, Some(Survey::cuda_device(ordinal)?)),
            None => {
                let survey = Survey::new(self.validate, true);
                let (ordinal, adapter) = survey.pair(ordinal)?;
                let mut needs = requirements(true).and(&self.further).lift()?;
                if !self.inlining {
                    needs = needs.without_inlining();
                }
                let device = VulkanDevice::new(survey.instance.clone()?, adapter, true, &needs);
                (Some(device.lift()?), Some(ordinal))
            }
        };
        let context = paired
            .map(|ordinal| given.map_or_else(|| Context::primary(ordinal).lift(), Ok))
            .transpose()?;
        let context = match (context, self.capability) {
            (Some(context), Some(older)) => Some(context.as_older(older).lift()?),
            (context, _) => context,
        };
        Gpu::start(Device::new(device, context, self.timeout, self.validate)?)
    }
}

/// The first Vulkan device that will do, a real GPU before a software one.
fn any_device(survey: &Survey, further: &[String]) -> Result<Arc<VulkanDevice>> {
    let mut adapters = survey.adapters.clone()?;
    let needs = requirements(false).and(further).lift()?;
    adapters.sort_by_key(|adapter| adapter.software);
    let mut failure = Error::new(
        ErrorKind::Unavailable,
        "Vulkan lists no device\nhelp: install a driver; mesa-vulkan-drivers has a software one",
    );
    for adapter in &adapters {
        match VulkanDevice::new(survey.instance.clone()?, adapter, false, &needs).lift() {
            Ok(device) => return Ok(device),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
