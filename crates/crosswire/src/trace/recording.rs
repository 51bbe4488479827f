//! Collecting a trace's events, whose GPU times are read only at the end.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crosswire_cuda::{Event, Stream};
use crosswire_scheduler::{Issued, Lane, RunId};
use crosswire_vulkan::{Clock, Recorder, Timestamps};
use parking_lot::Mutex;

use crate::backend::Backend;
use crate::error::{Lift, Result};

const MOST_SPANS: usize = 1_000_000;
const SLOTS_IN_A_POOL: u32 = 4096;

/// A time, on the clock that saw it.
#[derive(Clone)]
pub(crate) enum Moment {
    Host(Instant),
    Vulkan(Arc<Timestamps>, u32),
    Cuda(Arc<Event>),
}

/// Where a span is drawn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Track {
    Lane(Lane),
    /// From a run's submission to its end.
    Runs,
    /// While a run waits on the host: for a gate, or for others to share its crossings.
    Held,
}

pub(crate) struct Span {
    pub(super) track: Track,
    pub(super) name: String,
    pub(super) run: u64,
    pub(super) from: Moment,
    pub(super) to: Moment,
}

/// One submission: its signal, what it waited for, and its spans.
pub(super) struct Submitted {
    pub signal: Issued,
    pub waits: Vec<Issued>,
    pub spans: Range<usize>,
}

#[derive(Default)]
pub(super) struct Log {
    pub spans: Vec<Span>,
    pub submitted: Vec<Submitted>,
    /// The number of each unfinished run, and when it was submitted.
    runs: HashMap<RunId, (u64, Instant)>,
    held: HashMap<RunId, Instant>,
}

pub(crate) struct Recording {
    pub(super) start: Instant,
    pub(super) log: Mutex<Log>,
    vulkan: Clock,
    /// An event, and when it happened.
    cuda: Option<(Event, Instant)>,
    /// Every pool, which pending commands may write, and the slots used in the last.
    timestamps: Mutex<(Vec<Arc<Timestamps>>, u32)>,
}

impl Moment {
    pub fn on_stream(stream: &Stream) -> Result<Self> {
        let event = Event::timed(stream.context()).lift()?;
        stream.record(&event).lift()?;
        Ok(Self::Cuda(Arc::new(event)))
    }
}

impl Span {
    pub fn new(lane: Lane, name: &str, run: u64, from: Moment, to: Moment) -> Self {
        Self {
            track: Track::Lane(lane),
            name: name.into(),
            run,
            from,
            to,
        }
    }

    /// A span that ends now.
    pub fn on_host(lane: Lane, name: &str, run: u64, start: Instant) -> Self {
        Self::new(
            lane,
            name,
            run,
            Moment::Host(start),
            Moment::Host(Instant::now()),
        )
    }
}

impl Log {
    fn push(&mut self, spans: impl IntoIterator<Item = Span>) -> Range<usize> {
        let start = self.spans.len();
        self.spans
            .extend(spans.into_iter().take(MOST_SPANS - start));
        start..self.spans.len()
    }

    /// Adds a span that ends now. It starts at `since`, or else with its run.
    fn push_for_run(&mut self, track: Track, name: &str, run: RunId, since: Option<Instant>) {
        if let Some(&(number, submitted)) = self.runs.get(&run) {
            self.push([Span {
                track,
                ..Span::on_host(Lane::Host, name, number, since.unwrap_or(submitted))
            }]);
        }
    }
}

/// Times an event on an idle stream, and keeps the try that was noticed soonest.
fn calibrate(stream: &Stream) -> crosswire_cuda::Result<(Event, Instant)> {
    let sample = || {
        let (event, start) = (Event::timed(stream.context())?, Instant::now());
        stream.record(&event)?;
        event.synchronize()?;
        let took = start.elapsed();
        crosswire_cuda::Result::Ok((took, (event, start + took / 2)))
    };
    let mut best = sample()?;
    for _ in 0..4 {
        best = std::cmp::min_by_key(best, sample()?, |sample| sample.0);
    }
    Ok(best.1)
}

impl Recording {
    pub fn start(backend: &Backend) -> Result<Self> {
        let cuda = backend
            .cuda
            .as_ref()
            .map(|cuda| Stream::new(&cuda.context).and_then(|idle| calibrate(&idle)));
        Ok(Self {
            cuda: cuda.transpose().lift()?,
            vulkan: backend.device.clock().lift()?,
            start: Instant::now(),
            log: Mutex::default(),
            timestamps: Mutex::new((Vec::new(), SLOTS_IN_A_POOL)),
        })
    }

    /// Records a timestamp, into commands that are submitted once and that keep this alive.
    pub fn stamp(&self, backend: &Backend, recorder: &mut Recorder<'_>) -> Result<Moment> {
        let (pools, used) = &mut *self.timestamps.lock();
        if pools.len() * SLOTS_IN_A_POOL as usize > 2 * MOST_SPANS {
            return Ok(Moment::Host(self.start));
        }
        if *used == SLOTS_IN_A_POOL {
            pools.push(Arc::new(
                Timestamps::new(&backend.device, SLOTS_IN_A_POOL).lift()?,
            ));
            *used = 0;
        }
        let (pool, slot) = (pools[pools.len() - 1].clone(), *used);
        *used += 1;
        // SAFETY: the slot is in the pool, and is handed out once.
        unsafe { recorder.timestamp(&pool, slot) };
        Ok(Moment::Vulkan(pool, slot))
    }

    /// A moment on the host's clock, if the GPU reached it.
    pub(super) fn resolve(&self, moment: &Moment) -> Option<Instant> {
        match moment {
            Moment::Host(instant) => Some(*instant),
            Moment::Vulkan(pool, slot) => Some(self.vulkan.at(pool.read(*slot)?)),
            Moment::Cuda(event) => {
                let (base, at) = self.cuda.as_ref()?;
                Some(*at + event.elapsed_since(base).ok()?)
            }
        }
    }

    pub fn add(&self, span: Span) {
        self.log.lock().push([span]);
    }

    pub fn issued(&self, signal: Issued, waits: &[Issued], spans: Vec<Span>) {
        let mut log = self.log.lock();
        let spans = log.push(spans);
        if !spans.is_empty() {
            log.submitted.push(Submitted {
                signal,
                waits: waits.to_vec(),
                spans,
            });
        }
    }

    pub fn submitted(&self, run: RunId, number: u64) {
        self.log.lock().runs.insert(run, (number, Instant::now()));
    }

    pub fn opened(&self, run: RunId, gate: &str) {
        self.log.lock().push_for_run(Track::Held, gate, run, None);
    }

    /// Notes which runs are held for grouping now.
    pub fn held(&self, runs: &[RunId]) {
        let mut log = self.log.lock();
        let released: Vec<_> = log.held.extract_if(|run, _| !runs.contains(run)).collect();
        for (run, since) in released {
            log.push_for_run(Track::Held, "waiting to be grouped", run, Some(since));
        }
        for &run in runs {
            log.held.entry(run).or_insert_with(Instant::now);
        }
    }

    pub fn finished(&self, run: RunId) {
        let mut log = self.log.lock();
        log.push_for_run(Track::Runs, "run", run, None);
        log.runs.remove(&run);
    }
}
