//! What every closure may ask of its run.

use super::Bindings;
use crate::decl::{Held, Input};
use crate::error::{Error, Result, ensure};

/// The run that a closure is called for.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    run: &'a Bindings,
    pub(super) replayable: bool,
}

impl<'a> Context<'a> {
    pub(crate) fn new(run: &'a Bindings, replayable: bool) -> Self {
        Self { run, replayable }
    }

    /// How many runs of this pipeline were submitted before this one.
    pub fn run(&self) -> u64 {
        self.run.number
    }

    /// Keeps the memory under this call's views allocated until the result is dropped, for a
    /// binding to a language that cannot bound a view's life. Later steps and runs still reuse it.
    #[doc(hidden)]
    pub fn hold_memory(&self) -> impl Send + Sync + use<> {
        let is_memory = |held: &&Held| matches!(held, Held::Memory(_));
        let given: Vec<_> = self.run.values.iter().filter(is_memory).cloned().collect();
        (self.run.places.clone(), given)
    }

    /// The value that this run was given for an input.
    pub fn input<V: 'static>(&self, input: Input<V>) -> Result<&'a V> {
        ensure!(
            !self.replayable,
            "a replayable closure is not called every run, so it cannot read inputs"
        );
        let held = self.run.values.get(input.0.index as usize);
        match held.filter(|_| input.0.graph == self.run.graph) {
            Some(Held::Any(value)) => value.downcast_ref(),
            _ => None,
        }
        .ok_or_else(|| Error::invalid("the input belongs to another graph"))
    }
}
