//! The driver objects behind a `Gpu`: a Vulkan device, its timelines and memory, and CUDA if there is any.

mod cuda;
mod heap;
mod image;
mod imports;
mod lent;
mod line;
mod place;
mod stored;

use std::sync::Arc;
use std::time::{Duration, Instant};

use crosswire_cuda::{Context, Event};
use crosswire_scheduler::{Issued, Lane};
use crosswire_vulkan::{Device, Pool, Pools, Queue, Submission, Timeline};
use parking_lot::Mutex;

use crate::error::{Error, ErrorKind, Lift, Result};
use crate::identity::unique;
pub(crate) use cuda::CudaSide;
use heap::Heap;
pub use heap::MemoryUse;
pub(crate) use image::SharedImage;
use imports::Imports;
pub(crate) use lent::{GENERAL, buffer_place, image_place};
pub(crate) use line::Line;
pub(crate) use place::{Address, Place};
pub(crate) use stored::{Ledger, Stored};

/// A signal that has been handed to a driver. Waits take nothing else.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Signal {
    line: Line,
    value: u64,
}

impl From<Issued> for Signal {
    fn from(issued: Issued) -> Self {
        Self {
            line: Line::Lane(issued.lane()),
            value: issued.value(),
        }
    }
}

/// Fields drop in the order that the drivers require: CUDA's imports before what they import.
pub(crate) struct Backend {
    pub id: u64,
    pub timeout: Duration,
    pub validates: bool,
    heaps: [Heap; 2],
    imports: Imports,
    pub cuda: Option<CudaSide>,
    /// By queue.
    pools: [Arc<Pools>; 3],
    timelines: Vec<Timeline>,
    /// The last values issued on `FromVulkan` and `FromCuda`.
    relayed: [Mutex<u64>; 2],
    /// By line, the last value that the host has signalled for a lost side.
    released: Mutex<[u64; Line::COUNT]>,
    pub device: Arc<Device>,
}

impl Backend {
    pub fn new(
        device: Arc<Device>,
        context: Option<Context>,
        timeout: Duration,
        validates: bool,
    ) -> Result<Self> {
        let timelines = (0..Line::COUNT)
            .map(|_| Timeline::new(&device).lift())
            .collect::<Result<Vec<_>>>()?;
        let backend = Self {
            id: unique(),
            timeout,
            validates,
            heaps: Default::default(),
            imports: Imports::default(),
            cuda: context
                .map(|context| CudaSide::new(context, &timelines))
                .transpose()?,
            pools: [Queue::Main, Queue::TransferA, Queue::TransferB]
                .map(|queue| Pools::new(&device, queue)),
            timelines,
            relayed: Default::default(),
            released: Mutex::default(),
            device,
        };
        match backend.try_semaphores() {
            Ok(()) => Ok(backend),
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                // The drivers still have the signal that did not come.
                std::mem::forget(backend);
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    /// Some set-ups import a semaphore that then never signals, so pass one each way.
    fn try_semaphores(&self) -> Result<()> {
        let Some(cuda) = &self.cuda else {
            return Ok(());
        };
        let arrives = |signal: Signal, way: &str| match self.wait(signal, self.timeout)? {
            true => Ok(()),
            false => Err(Error::new(
                ErrorKind::Unavailable,
                format!(
                    "a semaphore was shared, but its signal did not pass {way} within {:?}\n\
                     help: the Vulkan and CUDA libraries must come from the same driver version",
                    self.timeout
                ),
            )),
        };
        let from_vulkan = self.relay_vulkan(None)?;
        arrives(from_vulkan, "from Vulkan to the host")?;
        self.make_wait(&cuda.relay, from_vulkan)?;
        let from_cuda = self.relay_cuda(None)?;
        arrives(from_cuda, "from Vulkan to CUDA and on to the host")?;
        arrives(
            self.relay_vulkan(Some(self.raw(from_cuda)))?,
            "from CUDA to Vulkan",
        )
    }

    pub fn is_software(&self) -> bool {
        self.cuda.is_none()
    }

    pub fn command_pool(&self, queue: Queue) -> Result<Pool> {
        self.pools[queue as usize].take().lift()
    }

    pub fn timeline(&self, line: Line) -> &Timeline {
        &self.timelines[line.index()]
    }

    /// A signal's `VkSemaphore` and value.
    pub fn raw(&self, signal: Signal) -> (u64, u64) {
        (self.timeline(signal.line).raw(), signal.value)
    }

    /// Waits on the host, and says whether the signal came in time.
    pub fn wait(&self, signal: Signal, timeout: Duration) -> Result<bool> {
        self.timeline(signal.line)
            .wait(signal.value, timeout)
            .lift()
    }

    /// Makes a stream wait. Without CUDA there are no streams, and this does nothing.
    pub fn make_wait(&self, stream: &crosswire_cuda::Stream, signal: Signal) -> Result<()> {
        // SAFETY: a `Signal` exists only once it has been issued.
        (self.cuda.as_ref()).map_or(Ok(()), |cuda| unsafe {
            cuda.wait(stream, signal.line, signal.value)
        })
    }

    /// Gives a signal that every lane can wait for, after one of the application's semaphores.
    pub fn relay_vulkan(&self, after: Option<(u64, u64)>) -> Result<Signal> {
        self.relay(Line::FromVulkan, |signal| {
            let submission = Submission {
                waits: after.into_iter().collect(),
                signal: self.raw(signal),
                ..Submission::default()
            };
            // SAFETY: `Value::after_semaphore` asks that the wait's signal is submitted.
            unsafe { self.device.submit(Queue::Main, &submission) }.lift()
        })
    }

    /// Gives a signal that the Vulkan queues can wait for, after one of the application's streams.
    pub fn relay_cuda(&self, after: Option<&Event>) -> Result<Signal> {
        let cuda = self
            .cuda
            .as_ref()
            .ok_or_else(|| Error::invalid("there is no CUDA on the software path"))?;
        self.relay(Line::FromCuda, |signal| {
            after.map_or(Ok(()), |event| cuda.relay.wait_event(event).lift())?;
            cuda.signal(&cuda.relay, signal.line, signal.value)
        })
    }

    fn relay(&self, line: Line, issue: impl FnOnce(Signal) -> Result<()>) -> Result<Signal> {
        let mut last = self.relayed[usize::from(line == Line::FromCuda)].lock();
        let signal = Signal {
            line,
            value: *last + 1,
        };
        issue(signal)?;
        *last = signal.value;
        Ok(signal)
    }

    /// Whether a signal that follows one of the application's streams is still to come.
    pub fn is_relaying_cuda(&self) -> bool {
        let last = self.relayed[1].try_lock().map_or(u64::MAX, |last| *last);
        (self.timeline(Line::FromCuda).value()).is_ok_and(|reached| reached < last)
    }

    /// Signals from the host what a lost side has issued and will never signal. `issued` gives a
    /// lane's last value.
    pub fn signal_for_lost(&self, cuda: bool, issued: impl Fn(Lane) -> u64) {
        let lanes = Lane::GPU
            .into_iter()
            .filter(|&lane| (lane == Lane::Cuda) == cuda);
        let relay = if cuda {
            Line::FromCuda
        } else {
            Line::FromVulkan
        };
        let relayed = self.relayed[usize::from(cuda)]
            .try_lock()
            .map_or(0, |last| *last);
        let mut released = self.released.lock();
        for (line, value) in lanes
            .map(|lane| (Line::Lane(lane), issued(lane)))
            .chain([(relay, relayed)])
        {
            let (timeline, last) = (self.timeline(line), &mut released[line.index()]);
            // A lost device may refuse to say how far it came.
            if *last < value && !timeline.value().is_ok_and(|reached| reached >= value) {
                // SAFETY: the value is not known to be reached, and the lost side signals no more.
                if let Err(error) = unsafe { timeline.signal(value) } {
                    tracing::warn!("could not release the waits on a lost device: {error}");
                    continue;
                }
            }
            *last = value.max(*last);
        }
    }

    /// Whether a stream may still have work. One whose context is lost has none.
    pub fn is_busy(stream: &crosswire_cuda::Stream) -> bool {
        is_unfinished(stream.is_idle().lift())
    }

    /// Whether work that belongs to no run is left: relays to and from the application, and waits
    /// whose submission failed.
    fn has_loose_ends(&self) -> bool {
        let last = Signal {
            line: Line::FromVulkan,
            value: *self.relayed[0].lock(),
        };
        let mut streams =
            (self.cuda.iter()).flat_map(|cuda| [&cuda.stream, &cuda.relay, &cuda.outlet]);
        is_unfinished(self.wait(last, Duration::ZERO)) || streams.any(Self::is_busy)
    }

    /// Fails if the validation layer has found a fault since the last call.
    pub fn check_validation(&self) -> Result<()> {
        let errors = if self.validates {
            self.device.instance().take_validation_errors()
        } else {
            Vec::new()
        };
        match errors.is_empty() {
            true => Ok(()),
            false => Err(Error::new(
                ErrorKind::Driver,
                format!("Vulkan validation failed: {}", errors.join("\n")),
            )),
        }
    }
}

/// Reads a driver's answer to whether work has finished. Only a lack of memory is worth asking again.
fn is_unfinished(finished: Result<bool>) -> bool {
    finished.map_or_else(|error| error.kind() == ErrorKind::OutOfMemory, |done| !done)
}

impl Drop for Backend {
    fn drop(&mut self) {
        let start = Instant::now();
        while self.has_loose_ends() {
            if start.elapsed() >= self.timeout {
                tracing::warn!(
                    "the application's work has not finished, so the GPU's objects are leaked"
                );
                // Freeing CUDA's memory would wait for that work too.
                let heaps = std::mem::take(&mut self.heaps);
                std::mem::forget((heaps, self.cuda.take(), std::mem::take(&mut self.timelines)));
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
