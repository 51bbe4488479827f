//! How a graph is planned and run.

use std::time::Duration;

/// Settings for [`Graph::compile_with`](crate::Graph::compile_with). No optimisation changes a
/// result, and all but `inline_borrowed` are on by default.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) planner: crosswire_scheduler::Options,
    pub(crate) inline_borrowed: bool,
    pub(crate) replay: bool,
    pub(crate) max_runs: usize,
    pub(crate) timeout: Option<Duration>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            planner: Default::default(),
            inline_borrowed: false,
            replay: true,
            max_runs: 64,
            timeout: None,
        }
    }
}

impl Options {
    /// Whether eligible kernels may be recorded into Vulkan command buffers, to save crossings.
    pub fn inline(mut self, on: bool) -> Self {
        self.planner.inline = on;
        self
    }

    /// Whether kernels may be inlined even if they take an application's buffers or images.
    ///
    /// This is off by default, as it asks more of what is lent: `STORAGE` usage of such images, and
    /// `SHADER_DEVICE_ADDRESS` of such buffers.
    pub fn inline_borrowed(mut self, on: bool) -> Self {
        self.inline_borrowed = on;
        self
    }

    /// Whether independent steps are reordered so that each API runs as long as it can.
    pub fn group(mut self, on: bool) -> Self {
        self.planner.group = on;
        self
    }

    /// Whether the same stage of several queued runs is issued together.
    pub fn group_runs(mut self, on: bool) -> Self {
        self.planner.group_runs = on;
        self
    }

    /// Whether command buffers are recorded once, and CUDA work is captured as CUDA graphs.
    pub fn replay(mut self, on: bool) -> Self {
        self.replay = on;
        self
    }

    /// Whether transient buffers whose lives do not overlap share memory.
    pub fn alias(mut self, on: bool) -> Self {
        self.planner.alias = on;
        self
    }

    /// How many runs may be unfinished or still held, each with its own transient memory. Past
    /// that, `submit` returns [`QueueFull`](crate::ErrorKind::QueueFull). The default is 64.
    pub fn max_runs(mut self, runs: usize) -> Self {
        self.max_runs = runs;
        self
    }

    /// How long waits for this pipeline last, in place of its [`Gpu`](crate::Gpu)'s time-out.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }
}
