//! One ticket's work, as a lane's thread hands it to the code for its driver.

use std::sync::Arc;

use crosswire_scheduler::{Issued, Lane, Part, RunId};

use super::RunData;
use crate::backend::Backend;
use crate::compile::Compiled;
use crate::error::Error;
use crate::step::StepDecl;
use crate::trace::{Recording, Span};

/// What issuing one ticket takes.
pub(super) struct Job<'a> {
    pub backend: &'a Backend,
    pub compiled: &'a Compiled,
    pub lane: Lane,
    pub stage: u32,
    pub waits: &'a [Issued],
    pub parts: &'a [(Part, Arc<RunData>)],
    pub trace: Option<&'a Arc<Recording>>,
}

/// What issuing one ticket gave.
#[derive(Default)]
pub(super) struct Outcome {
    pub failures: Vec<(RunId, Error)>,
    pub spans: Vec<Span>,
}

impl<'a> Job<'a> {
    /// A part's steps in order, each with its index.
    pub fn steps(&self, part: &'a Part) -> impl Iterator<Item = (usize, &'a StepDecl)> + use<'a> {
        let compiled = self.compiled;
        let steps = part
            .batches
            .iter()
            .flat_map(|batch| compiled.outline.plan.batches[batch.index()].steps());
        steps.map(|step| (step.index(), &compiled.steps[step.index()]))
    }
}
