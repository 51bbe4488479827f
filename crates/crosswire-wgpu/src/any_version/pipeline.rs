//! Running a graph between two pieces of wgpu's work.

use crosswire::{ErrorKind, Inputs, Plan, Run};

use super::loans::{BufferLoan, TextureLoan};
use super::{Link, wgpu};
use crate::{Error, Result};

/// A compiled [`Graph`](super::Graph), whose runs take their place in the order of wgpu's queue.
#[derive(Debug)]
pub struct Pipeline {
    pub(super) link: Link,
    pub(super) pipeline: crosswire::Pipeline,
    pub(super) textures: Vec<TextureLoan>,
    pub(super) buffers: Vec<BufferLoan>,
}

/// A run that follows wgpu's work, and that wgpu's later work does not follow yet.
///
/// Until it is finished or dropped, wgpu can be given any work that leaves the graph's textures and
/// buffers alone.
#[derive(Debug)]
#[must_use = "dropping it waits, as `finish` does"]
pub struct Started<'a> {
    pipeline: &'a mut Pipeline,
    run: Option<Run>,
}

impl Pipeline {
    /// What the planner decided.
    pub fn plan(&self) -> &Plan {
        self.pipeline.plan()
    }

    /// Runs the graph after all that wgpu's queue has been given, and before all that it is given next.
    ///
    /// It returns once the run has been handed to the drivers, and does not wait for the GPU. That is
    /// after the run's host steps, and any GPU work that those need. Only when
    /// [`max_runs`](crosswire::Options::max_runs) runs are unfinished does it wait for them.
    pub fn submit(&mut self, inputs: impl Inputs) -> Result<Run> {
        self.start(inputs)?.finish()
    }

    /// The first half of [`Pipeline::submit`], which does not wait for the run. Use it to open gates, or to do
    /// other work during host steps.
    pub fn start(&mut self, inputs: impl Inputs) -> Result<Started<'_>> {
        let mut values = Vec::new();
        self.link.submit(|encoder| {
            values.extend(self.textures.iter().map(|texture| texture.lend(encoder)));
            values.extend(self.buffers.iter().map(|buffer| buffer.lend(encoder)));
        })?;
        (inputs, self.link.after_wgpu()?).collect_into(&mut values);
        let run = match self.pipeline.submit(values.clone()) {
            // A loop that nothing else paces, such as one with no window, outruns the GPU.
            Err(error) if error.kind() == ErrorKind::QueueFull => {
                self.link.catch_up()?;
                self.pipeline.submit(values)
            }
            submitted => submitted,
        }?;
        Ok(Started {
            pipeline: self,
            run: Some(run),
        })
    }

    /// Has later runs use another texture, of the same format and size, where the graph has `label`.
    /// That suits a surface's frames, and an engine's targets that take turns.
    pub fn replace_texture(&mut self, label: &str, texture: &wgpu::Texture) -> Result<()> {
        match self
            .textures
            .iter_mut()
            .find(|loan| loan.terms.label == label)
        {
            Some(loan) => loan.replace(self.link, texture),
            None => Err(Error::Invalid(format!(
                "the graph has no texture of wgpu's called {label:?}"
            ))),
        }
    }

    fn take_back(&self, run: &Run) -> Result<()> {
        self.link.before_wgpu(run)?;
        if !self.textures.iter().any(TextureLoan::copies_out)
            && !self.buffers.iter().any(BufferLoan::copies_out)
        {
            return Ok(());
        }
        self.link.submit(|encoder| {
            self.textures
                .iter()
                .for_each(|texture| texture.take_back(encoder));
            self.buffers
                .iter()
                .for_each(|buffer| buffer.take_back(encoder));
        })
    }
}

impl Started<'_> {
    /// The run, for its gates, outputs and callbacks.
    pub fn run(&self) -> &Run {
        self.run.as_ref().expect("only `finish` takes the run")
    }

    /// The second half of [`Pipeline::submit`]. The run's gates must be open, or about to be.
    pub fn finish(mut self) -> Result<Run> {
        let run = self.run.take().expect("only `finish` takes the run");
        self.pipeline.take_back(&run).map(|()| run)
    }
}

impl Drop for Started<'_> {
    fn drop(&mut self) {
        if let Some(run) = self.run.take() {
            // Whoever wanted to hear of a failure would have called `finish`.
            let _ = self.pipeline.take_back(&run);
        }
    }
}
