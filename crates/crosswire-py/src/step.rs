//! The handle of a step or gate, and what every step is declared with.

use crosswire::StepId;
use pyo3::prelude::*;

#[pyclass(frozen, from_py_object, module = "crosswire._native")]
#[derive(Clone, Copy)]
pub struct Step {
    id: StepId,
    pub gate: Option<crosswire::Gate>,
}

impl From<crosswire::Gate> for Step {
    fn from(gate: crosswire::Gate) -> Self {
        let (id, gate) = (gate.into(), Some(gate));
        Self { id, gate }
    }
}

/// A step's label, and the steps that it follows.
#[derive(FromPyObject)]
pub struct Head(pub String, Vec<Step>);

impl Head {
    pub fn finish<K>(&self, step: crosswire::Step<'_, K>) -> Step {
        let follow = |step, earlier: &Step| crosswire::Step::after(step, earlier.id);
        let id = self.1.iter().fold(step, follow).id();
        Step { id, gate: None }
    }
}
