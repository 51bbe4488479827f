//! Replaying a stage's CUDA work as CUDA graphs.
//!
//! Semaphore values would be baked into a graph, so graphs hold only what lies between a stage's
//! waits and its signal. Addresses are baked in too, so each frame has graphs of its own.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use crosswire_cuda::{GraphBuilder, GraphExec, Node, Params, capture_permit, nvtx};
use crosswire_scheduler::Stage;

use super::{Capture, CudaForm, CudaLane};
use crate::error::{Error, ErrorKind, Lift, Result};
use crate::lane::kernel::Launcher;
use crate::lane::{Assignment, Executable, Form, RunData, Step};

/// A closure that fails this often in a row, and only when captured, is not captured again.
const MOST_FAILED_CAPTURES: u32 = 2;

/// A CUDA stage, cut into the runs of steps that can be captured and the steps between them.
pub(crate) struct StageReplay {
    segments: Vec<Segment>,
    /// Whether the stage has run directly once, which lets closures set themselves up.
    warm: AtomicBool,
}

struct Segment {
    steps: Vec<usize>,
    /// The kernels that have per-run inputs, with those inputs.
    varying: Vec<(usize, Vec<u32>)>,
    /// Whether a run fails if the segment cannot be captured.
    required: bool,
    /// How many more captures may fail. At zero, the steps are enqueued one by one.
    tries: AtomicU32,
}

/// One frame's graph of one segment.
pub(crate) struct Captured {
    graph: GraphExec,
    /// For each varying step, its node and the values that the node has now.
    nodes: Vec<(Node, Vec<u8>)>,
}

/// Why a capture gave no graph.
enum NoGraph {
    /// A step failed, as it might have outside a capture.
    Failed(Error),
    /// The work cannot be captured.
    Refused(Error),
}

impl From<crosswire_cuda::Error> for NoGraph {
    fn from(error: crosswire_cuda::Error) -> Self {
        Self::Refused(Error::from_cuda(&error))
    }
}

impl StageReplay {
    /// Gives `None` for a stage that is not on the CUDA stream that computes.
    pub fn plan(executable: &Executable, stage: &Stage) -> Option<Self> {
        let Executable {
            outline,
            steps,
            resources,
            ..
        } = executable;
        let batches = stage
            .batches
            .iter()
            .map(|batch| &outline.plan.batches[batch.index()]);
        let order = batches
            .flat_map(|batch| batch.steps())
            .map(|step| step.index());
        let order: Vec<_> = order
            .map(|index| (index, steps[index].op.per_run_inputs(resources)))
            .collect();
        if !stage.lane.computes() || !matches!(steps[order.first()?.0].form, Form::Cuda(_)) {
            return None;
        }
        let form = |index: usize| CudaForm::of(&steps[index]);
        let is_capturable = |(index, inputs): &(usize, Vec<u32>)| match form(*index) {
            CudaForm::Kernel(_) => true,
            CudaForm::Closure(_, Capture::Never) => false,
            _ => inputs.is_empty(),
        };
        let segment = |members: &[(usize, Vec<u32>)]| {
            let forms = || members.iter().map(|(index, _)| form(*index));
            // A graph of one kernel or copy is slower than enqueuing it.
            let pays =
                members.len() > 1 || forms().all(|form| matches!(form, CudaForm::Closure(..)));
            let varying = members.iter().filter(|(_, inputs)| !inputs.is_empty());
            Segment {
                steps: members.iter().map(|(index, _)| *index).collect(),
                varying: varying.cloned().collect(),
                required: forms()
                    .any(|form| matches!(form, CudaForm::Closure(_, Capture::Required))),
                tries: AtomicU32::new(if pays && is_capturable(&members[0]) {
                    MOST_FAILED_CAPTURES
                } else {
                    0
                }),
            }
        };
        let segments = order.chunk_by(|a, b| is_capturable(a) == is_capturable(b));
        Some(Self {
            segments: segments.map(segment).collect(),
            warm: AtomicBool::new(false),
        })
    }

    pub(super) fn is_warm(&self) -> bool {
        self.warm.load(Relaxed)
    }

    pub(super) fn set_warm(&self) {
        self.warm.store(true, Relaxed);
    }

    pub(super) fn run(
        &self,
        lane: &CudaLane<'_>,
        work: &Assignment<'_>,
        run: &RunData,
    ) -> Result<()> {
        let (steps, mut params) = (&work.executable.steps, Params::new());
        let mut graphs = run.frame.captured.lock();
        for (position, segment) in self.segments.iter().enumerate() {
            let key = (work.stage, position);
            // A graph's kernel cannot have an empty grid, so such a run goes directly.
            let replays =
                segment.tries.load(Relaxed) > 0 && segment.has_no_empty_launch(steps, run);
            // With no permit this run goes directly, and a later one is captured.
            if replays
                && !graphs.contains_key(&key)
                && let Some(_permit) = capture_permit()
            {
                let captured = segment.try_capture(lane, work, run, &mut params)?;
                graphs.extend(captured.map(|captured| (key, captured)));
            }
            if let Some(captured) = graphs.get_mut(&key).filter(|_| replays) {
                let first = &steps[segment.steps[0]].op.label;
                nvtx::push(first);
                let launched = segment.launch(captured, lane, steps, run, &mut params);
                nvtx::pop();
                launched.map_err(|error| error.in_step(first))?;
            } else {
                for &step in &segment.steps {
                    lane.enqueue(work, &steps[step], run, &mut params)?;
                }
            }
        }
        Ok(())
    }
}

impl Segment {
    fn has_no_empty_launch(&self, steps: &[Step], run: &RunData) -> bool {
        self.varying
            .iter()
            .all(|(step, _)| match CudaForm::of(&steps[*step]) {
                CudaForm::Kernel(kernel) => {
                    matches!(kernel.grid.launch(|input| run.count(input)), Ok(Some(_)))
                }
                _ => true,
            })
    }

    /// Gives `None` if the steps have to be enqueued one by one from now on.
    fn try_capture(
        &self,
        lane: &CudaLane<'_>,
        work: &Assignment<'_>,
        run: &RunData,
        params: &mut Params,
    ) -> Result<Option<Captured>> {
        match self.capture(lane, work, run, params) {
            Ok(captured) => {
                self.tries.store(MOST_FAILED_CAPTURES, Relaxed);
                Ok(Some(captured))
            }
            Err(NoGraph::Failed(error)) => {
                self.tries.fetch_sub(u32::from(!self.required), Relaxed);
                Err(error)
            }
            Err(NoGraph::Refused(error)) if error.kind() == ErrorKind::Lost => Err(error),
            Err(NoGraph::Refused(error)) if self.required => Err(error.with_help(
                "this work cannot be captured in a CUDA graph. Captured work must not wait for the \
                 GPU, copy from it to the host, or allocate or free its memory",
            )),
            Err(NoGraph::Refused(error)) => {
                let first = &work.executable.steps[self.steps[0]].op.label;
                tracing::warn!("steps from {first:?} on are not replayed: {error}");
                self.tries.store(0, Relaxed);
                Ok(None)
            }
        }
    }

    fn capture(
        &self,
        lane: &CudaLane<'_>,
        work: &Assignment<'_>,
        run: &RunData,
        params: &mut Params,
    ) -> Result<Captured, NoGraph> {
        let (mut builder, mut nodes) = (GraphBuilder::new(&lane.cuda.context)?, Vec::new());
        for &index in &self.steps {
            let step = &work.executable.steps[index];
            let CudaForm::Kernel(kernel) = CudaForm::of(step) else {
                let blame = |error| match lane.stream.has_broken_capture() {
                    Ok(true) => NoGraph::Refused(error),
                    _ => NoGraph::Failed(error),
                };
                let record = || lane.enqueue(work, step, run, params).map_err(blame);
                builder
                    .add_captured(lane.stream, record)
                    .map_err(|failure| match failure {
                        NoGraph::Refused(error) if error.step().is_none() => {
                            NoGraph::Refused(error.in_step(&step.op.label))
                        }
                        failure => failure,
                    })?;
                continue;
            };
            let launch = kernel.prepare(&step.op.operands, run, Launcher::Cuda, params);
            let in_step = |error: Error| NoGraph::Failed(error.in_step(&step.op.label));
            if let Some(launch) = launch.map_err(in_step)? {
                let node = builder.add_kernel(&kernel.function, &launch, params)?;
                let varying = self.varying.get(nodes.len());
                if let Some((_, inputs)) = varying.filter(|(varying, _)| *varying == index) {
                    nodes.push((node, run.fingerprint(inputs).collect()));
                }
            }
        }
        let graph = builder.instantiate()?;
        Ok(Captured { graph, nodes })
    }

    fn launch(
        &self,
        captured: &mut Captured,
        lane: &CudaLane<'_>,
        steps: &[Step],
        run: &RunData,
        params: &mut Params,
    ) -> Result<()> {
        for ((step, inputs), (node, values)) in self.varying.iter().zip(&mut captured.nodes) {
            let step = &steps[*step];
            if !run.fingerprint(inputs).eq(values.iter().copied())
                && let CudaForm::Kernel(kernel) = CudaForm::of(step)
                && let Some(launch) =
                    kernel.prepare(&step.op.operands, run, Launcher::Cuda, params)?
            {
                captured
                    .graph
                    .set_kernel(*node, &kernel.function, &launch, params)
                    .lift()?;
                values.clear();
                values.extend(run.fingerprint(inputs));
            }
        }
        // SAFETY: the graph holds this frame's addresses and this run's values, and the stream is
        // ordered after the stage's dependencies.
        unsafe { captured.graph.launch(lane.stream) }.lift()
    }
}
