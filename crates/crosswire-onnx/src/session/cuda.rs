//! A session on the GPU.
//!
//! ONNX Runtime binds a session to one stream, and waits for that stream while it loads a model. So
//! each session has a stream of its own, which its step joins to the graph's: a model can then be
//! applied while other pipelines run. Captured work is replayed on the graph's stream.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use crosswire::{Cuda, StepResult};
use crosswire_cuda::{Context, DeviceMemory, Stream, without_captures};
use ort::ep::{self, ArbitrarilyConfigurableExecutionProvider, ExecutionProviderDispatch};
use ort::logging::LogLevel;
use ort::memory::{AllocationDevice, AllocatorType, MemoryInfo, MemoryType};
use ort::session::Session;
use ort::session::builder::SessionBuilder;
use parking_lot::Mutex;

use super::capture::{self, Uploads};
use super::placement::Placement;
use super::shaped::{Binding, ShapedSession, Shapes};
use crate::file::ModelFile;
use crate::{Error, Provider, Result, Runtime, runtime};

/// The providers' options that say where and how work is enqueued.
pub(crate) const RESERVED_OPTIONS: [&str; 5] = [
    "device_id",
    "enable_cuda_graph",
    "has_user_compute_stream",
    "trt_cuda_graph_enable",
    "user_compute_stream",
];

/// The first run chooses algorithms, the second allocates one block for all that the first needed,
/// and the third settles the arena around that block. No later run allocates.
const WARM_UP_RUNS: usize = 3;

/// Kernels load whole vectors, and take for granted that a tensor is aligned for them.
const ALIGNMENT: u64 = 64;

/// How a model is to run on the GPU.
#[derive(Clone, Debug, Default)]
pub(crate) struct CudaSettings {
    pub provider: Provider,
    pub options: Vec<(String, String)>,
    pub allow_cpu: bool,
}

pub(crate) struct CudaSession {
    state: Mutex<State>,
    pub output_shapes: Vec<Vec<usize>>,
    /// What a replay reads from the host, or why there can be no replay.
    replay: Result<Uploads, String>,
}

struct State {
    session: ManuallyDrop<ShapedSession>,
    stream: Stream,
    /// From then on, graphs may hold tables that a run which waits would free.
    was_captured: bool,
}

impl Drop for State {
    fn drop(&mut self) {
        // ONNX Runtime would leave its context current, in place of the caller's.
        let _current = self.stream.context().enter();
        // SAFETY: it is not used again. cuBLAS waits for the whole device as its handle goes.
        without_captures(|| unsafe { ManuallyDrop::drop(&mut self.session) });
    }
}

/// A step's aligned copies of the inputs that are not aligned, such as slices of a batch.
#[derive(Default)]
pub(crate) struct Staging(Vec<Option<DeviceMemory>>);

impl CudaSession {
    /// Loads the model, and runs it until it is ready to be captured.
    pub fn new(
        runtime: &Runtime,
        context: &Context,
        settings: &CudaSettings,
        file: &Arc<ModelFile>,
        shapes: &Shapes<'_>,
    ) -> Result<Self> {
        // ONNX Runtime waits for the whole device as it loads a model.
        let load =
            |settings| without_captures(|| Self::load(runtime, context, settings, file, shapes));
        if file.operator_among(&["Conv", "ConvTranspose"]).is_none()
            || settings.provider != Provider::Cuda
        {
            return load(settings);
        }
        // Tensor cores convolve with the channels last. The user's own options come later, and win.
        let mut channels_last = settings.clone();
        (channels_last.options).insert(0, ("prefer_nhwc".into(), "1".into()));
        let session = load(&channels_last)?;
        if session.replay.is_ok() || file.operator_among(&["Shape"]).is_none() {
            return Ok(session);
        }
        // That setting also moves arithmetic on shapes to the GPU, whose results then have to be read.
        let plain = load(settings).ok().filter(|plain| plain.replay.is_ok());
        Ok(plain.unwrap_or(session))
    }

    fn load(
        runtime: &Runtime,
        context: &Context,
        settings: &CudaSettings,
        file: &Arc<ModelFile>,
        shapes: &Shapes<'_>,
    ) -> Result<Self> {
        let _current = context.enter()?;
        let (stream, placement) = (Stream::new(context)?, Arc::<Mutex<Placement>>::default());
        let (builder, memory) = set_up(runtime, &stream, settings, placement.clone())?;
        let mut state = State {
            session: ManuallyDrop::new(ShapedSession::new(builder, memory, file, shapes)?),
            stream,
            was_captured: false,
        };
        let operators = placement.lock().fallen();
        let obstacle = if operators.is_empty() {
            (file.random_operator()).map(|name| format!("a replay would repeat {name}'s numbers"))
        } else if settings.allow_cpu {
            Some(format!("it runs {} on the CPU", operators.join(", ")))
        } else {
            let path = file.path.clone();
            return Err(Error::FallsToCpu { path, operators });
        };

        let inputs = Zeros::new(&state.stream, &state.session.inputs)?;
        let output_shapes = match state.session.inferred_shapes() {
            Some(shapes) => shapes,
            // SAFETY: the zeros were made for these inputs, and the run waits.
            None => unsafe { state.session.observed_shapes(&inputs.addresses) }?,
        };
        state.session.fix_outputs(&output_shapes)?;
        let replay = state.warm_up(&inputs, obstacle)?;
        Ok(Self {
            state: Mutex::new(state),
            output_shapes,
            replay,
        })
    }

    pub fn why_not_captured(&self) -> Option<&str> {
        self.replay.as_ref().err().map(|why| &**why)
    }

    /// Enqueues a run as the work of a step.
    ///
    /// # Safety
    ///
    /// The addresses are the step's views, of tensors that have the session's types and shapes. The
    /// step is of the `Gpu` that the session was made for, and always passes the same `staging`.
    pub unsafe fn enqueue(
        &self,
        cuda: &Cuda<'_>,
        staging: &mut Staging,
        mut inputs: Vec<u64>,
        outputs: &[u64],
    ) -> StepResult {
        let state = &mut *self.state.lock();
        // SAFETY: the stream is of the step's context, and the step's closure holds the session.
        unsafe { cuda.join_stream(state.stream.raw()) }?;
        // SAFETY: the caller vouches for the inputs.
        unsafe { staging.align(&state.stream, &state.session.inputs, &mut inputs) }?;
        state.was_captured |= capture::is_capturing(&state.stream);
        let waits = match self.replay {
            Ok(Uploads::None) => false,
            // Only a run that waits frees its tables.
            Ok(Uploads::Tables) => !state.was_captured,
            Err(_) => {
                // Its copies to the host need not be in the stream's order.
                state.stream.synchronize()?;
                true
            }
        };
        // SAFETY: the caller vouches for the memory, and the step ends only after the stream's work.
        Ok(unsafe { state.session.run(&inputs, outputs, waits) }?)
    }
}

impl State {
    fn warm_up(
        &mut self,
        inputs: &Zeros,
        obstacle: Option<String>,
    ) -> Result<Result<Uploads, String>> {
        if let Some(obstacle) = obstacle {
            return Ok(Err(obstacle));
        }
        let outputs = Zeros::new(&self.stream, &self.session.outputs)?;
        // SAFETY: the zeros were made for this session. Each run either waits or is only captured.
        let mut run = |waits| unsafe {
            self.session
                .run(&inputs.addresses, &outputs.addresses, waits)
        };
        for _ in 0..WARM_UP_RUNS {
            run(true)?;
        }
        let replay = capture::rehearse(&self.stream, || {
            run(false).map_err(|error| error.to_string())
        });
        if replay.is_err() {
            // CUDA's runtime remembers a capture's error, and the next kernel reports it as its own.
            let _ = run(true);
        }
        // This frees the captures' tables, and shows that a capture which failed has left no harm.
        run(true)?;
        Ok(replay)
    }
}

impl Staging {
    /// Replaces each address that is not aligned with that of a copy.
    unsafe fn align(
        &mut self,
        stream: &Stream,
        inputs: &[Binding],
        addresses: &mut [u64],
    ) -> Result<()> {
        self.0.resize_with(inputs.len(), || None);
        for ((copy, input), address) in self.0.iter_mut().zip(inputs).zip(addresses) {
            if address.is_multiple_of(ALIGNMENT) || input.bytes == 0 {
                continue;
            }
            // A step's first call is never captured, and its slices start at the same place in each.
            let copy = match copy {
                Some(copy) => copy,
                None => copy.insert(DeviceMemory::new(stream.context(), input.bytes)?),
            };
            // SAFETY: both have the input's size, and the step's closure keeps the copy.
            unsafe { stream.copy(copy.pointer(), *address, input.bytes) }?;
            *address = copy.pointer();
        }
        Ok(())
    }
}

/// Tensors for runs that are not a graph's.
struct Zeros {
    addresses: Vec<u64>,
    _memory: Vec<DeviceMemory>,
}

impl Zeros {
    fn new(stream: &Stream, bindings: &[Binding]) -> Result<Self> {
        let mut all = Vec::new();
        for binding in bindings {
            let memory = DeviceMemory::new(stream.context(), binding.bytes.max(1))?;
            // SAFETY: the range is the allocation, which outlives the wait below.
            unsafe { stream.memset(memory.pointer(), 0, memory.size()) }?;
            stream.synchronize()?;
            all.push(memory);
        }
        Ok(Self {
            addresses: all.iter().map(DeviceMemory::pointer).collect(),
            _memory: all,
        })
    }
}

fn set_up(
    runtime: &Runtime,
    stream: &Stream,
    settings: &CudaSettings,
    placement: Arc<Mutex<Placement>>,
) -> Result<(SessionBuilder, MemoryInfo<'static>)> {
    let log = move |level, _: &str, _: &str, _: &str, line: &str| {
        placement.lock().read(line);
        if level >= LogLevel::Warning {
            runtime::log(line);
        }
    };
    let build = || -> ort::Result<_> {
        let builder = Session::builder(&runtime.environment)?
            .with_logger(Arc::new(log))?
            .with_log_level(LogLevel::Verbose)?
            .with_intra_op_spinning(false)?
            .with_execution_providers(providers(stream, settings))?;
        let (device, ordinal) = (
            AllocationDevice::CUDA,
            stream.context().device().ordinal as i32,
        );
        let memory = MemoryInfo::new(device, ordinal, AllocatorType::Device, MemoryType::Default)?;
        Ok((builder, memory))
    };
    build().map_err(|error| {
        let (provider, message) = (settings.provider, error.message().trim_end());
        let problem = format!("ONNX Runtime's {provider} provider did not start: {message}");
        match settings.options.is_empty() {
            true => Error::unavailable(problem + "\nhelp: run `crosswire doctor`"),
            false => Error::invalid(problem + "\nhelp: check what `Loader::option` was given"),
        }
    })
}

fn providers(stream: &Stream, settings: &CudaSettings) -> Vec<ExecutionProviderDispatch> {
    fn with_options<P: ArbitrarilyConfigurableExecutionProvider>(
        provider: P,
        settings: &CudaSettings,
    ) -> P {
        (settings.options.iter()).fold(provider, |provider, (key, value)| {
            provider.with_arbitrary_config(key, value)
        })
    }
    let (ordinal, raw) = (
        stream.context().device().ordinal as i32,
        stream.raw().cast(),
    );
    // The arena need not grow ahead: shapes are fixed.
    let cuda = (ep::CUDA::default().with_device_id(ordinal))
        .with_arena_extend_strategy(ep::ArenaExtendStrategy::SameAsRequested);
    let tensor_rt = ep::TensorRT::default().with_device_id(ordinal);
    // SAFETY: `State` drops the stream after the session.
    let (cuda, tensor_rt) = unsafe {
        (
            cuda.with_compute_stream(raw),
            tensor_rt.with_compute_stream(raw),
        )
    };
    let providers = match settings.provider {
        Provider::Cuda => vec![with_options(cuda, settings).build()],
        Provider::TensorRt => vec![with_options(tensor_rt, settings).build(), cuda.build()],
    };
    let required = providers
        .into_iter()
        .map(|provider| provider.error_on_failure());
    required.collect()
}
