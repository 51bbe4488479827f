//! Replaying a stage's CUDA work as CUDA graphs.
//!
//! Semaphore values would be baked into a graph, so graphs hold only what lies between a stage's
//! waits and its signal. Addresses are baked in too, so each frame has graphs of its own.

use std::sync::atomic::Ordering::Relaxed;

use crosswire_cuda::{GraphBuilder, GraphExec, Node, Params};

use super::RunData;
use super::cuda_lane::issue_step;
use super::job::Job;
use super::kernel::{Side, prepare};
use crate::backend::CudaSide;
use crate::compile::{Segment, StageReplay};
use crate::error::{Error, ErrorKind, Lift, Result};
use crate::step::{Body, StepDecl};

/// One frame's graph of one segment.
pub(super) struct Captured {
    graph: GraphExec,
    /// For each varying step, its node and the values that the node has now.
    nodes: Vec<(Node, Vec<u8>)>,
}

/// Why a capture failed.
struct Refusal(Error);

impl From<crosswire_cuda::Error> for Refusal {
    fn from(error: crosswire_cuda::Error) -> Self {
        Self(Error::from_cuda(&error))
    }
}

impl StageReplay {
    pub(super) fn is_warm(&self) -> bool {
        self.warm.load(Relaxed)
    }

    /// Notes that the stage, or with `whole` false only some of it, has run directly.
    pub(super) fn count_direct(&self, whole: bool) {
        self.warm
            .fetch_or(whole && !self.segments.is_empty(), Relaxed);
    }

    pub(super) fn run(&self, job: &Job<'_>, cuda: &CudaSide, run: &RunData) -> Result<()> {
        let (steps, mut params) = (&job.compiled.steps, Params::new());
        let mut graphs = run.frame.captured.lock();
        for (position, segment) in self.segments.iter().enumerate() {
            let key = (job.stage, position);
            // A graph's kernel cannot have an empty grid, so such a run goes directly.
            let replays =
                segment.capturable.load(Relaxed) && segment.has_no_empty_launch(steps, run);
            if replays && !graphs.contains_key(&key) {
                match segment.capture(job, cuda, run, &mut params) {
                    Ok(captured) => drop(graphs.insert(key, captured)),
                    Err(Refusal(error)) if error.kind() == ErrorKind::Lost => return Err(error),
                    Err(Refusal(error)) => {
                        tracing::warn!(
                            "steps from {:?} on are not replayed: {error}",
                            steps[segment.steps[0]].label
                        );
                        segment.capturable.store(false, Relaxed);
                    }
                }
            }
            match graphs.get_mut(&key).filter(|_| replays) {
                Some(captured) => {
                    let first = &steps[segment.steps[0]].label;
                    crosswire_cuda::nvtx::push(first);
                    let launched = segment.launch(captured, steps, cuda, run, &mut params);
                    crosswire_cuda::nvtx::pop();
                    launched.map_err(|error| error.in_step(first))?;
                }
                None => segment
                    .steps
                    .iter()
                    .try_for_each(|&step| issue_step(job, cuda, &steps[step], run, &mut params))?,
            }
        }
        Ok(())
    }
}

impl Segment {
    fn has_no_empty_launch(&self, steps: &[StepDecl], run: &RunData) -> bool {
        self.varying
            .iter()
            .all(|(step, _)| match &steps[*step].body {
                Body::Launch { size, .. } => {
                    matches!(size.launch(|input| run.count(input)), Ok(Some(_)))
                }
                _ => true,
            })
    }

    fn capture(
        &self,
        job: &Job<'_>,
        cuda: &CudaSide,
        run: &RunData,
        params: &mut Params,
    ) -> Result<Captured, Refusal> {
        let mut builder = GraphBuilder::new(&cuda.context)?;
        let mut nodes = Vec::new();
        for &index in &self.steps {
            let step = &job.compiled.steps[index];
            if matches!(step.body, Body::Cuda { .. }) {
                builder.add_captured(&cuda.stream, || {
                    issue_step(job, cuda, step, run, params).map_err(Refusal)
                })?;
            } else if let Some((kernel, launch)) =
                prepare(step, run, Side::Cuda, params).map_err(Refusal)?
            {
                let node = builder.add_kernel(kernel.function(), &launch, params)?;
                if let Some((_, inputs)) = self
                    .varying
                    .get(nodes.len())
                    .filter(|(varying, _)| *varying == index)
                {
                    nodes.push((node, run.fingerprint(inputs).collect()));
                }
            }
        }
        Ok(Captured {
            graph: builder.instantiate()?,
            nodes,
        })
    }

    fn launch(
        &self,
        captured: &mut Captured,
        steps: &[StepDecl],
        cuda: &CudaSide,
        run: &RunData,
        params: &mut Params,
    ) -> Result<()> {
        for ((step, inputs), (node, values)) in self.varying.iter().zip(&mut captured.nodes) {
            if !run.fingerprint(inputs).eq(values.iter().copied())
                && let Some((kernel, launch)) = prepare(&steps[*step], run, Side::Cuda, params)?
            {
                captured
                    .graph
                    .set_kernel(*node, kernel.function(), &launch, params)
                    .lift()?;
                values.clear();
                values.extend(run.fingerprint(inputs));
            }
        }
        // SAFETY: the graph holds this frame's addresses and this run's values, and the stream is
        // ordered after the stage's dependencies.
        unsafe { captured.graph.launch(&cuda.stream) }.lift()
    }
}
