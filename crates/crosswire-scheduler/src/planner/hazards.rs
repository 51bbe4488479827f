//! Checks a graph, and finds which steps must follow which.
//!
//! Each resource is swept twice with a map of who writes which bytes. Forwards, every access
//! follows the last writer. Backwards, every read precedes the next writer. No list of readers is
//! kept, so a read costs only the dependencies that it really has.

use std::ops::Range;

use crate::error::{MAX_DEPENDENCIES, MAX_STEPS, PlanError};
use crate::graph::{Graph, Lifetime, ResourceId, StepId};
use crate::intervals::IntervalMap;
use crate::lists::Lists;
use crate::plan::Boundary;

pub(super) struct Hazards {
    /// For each step, the earlier steps that it follows. One may be listed more than once.
    pub dependencies: Lists<StepId>,
    /// The parts of accesses that no write precedes, for all resources, sorted by resource.
    pub entries: Vec<Boundary>,
    /// The parts of accesses that no write follows, likewise.
    pub exits: Vec<Boundary>,
}

pub(super) fn find(graph: &Graph) -> Result<Hazards, PlanError> {
    if graph.steps.len() > MAX_STEPS {
        return Err(PlanError::TooManySteps {
            steps: graph.steps.len(),
        });
    }
    let mut sweep = Sweep {
        graph,
        writers: IntervalMap::default(),
        pairs: Vec::new(),
        entries: Vec::new(),
        exits: Vec::new(),
    };
    let mut uses = Vec::new();
    for step in (0..graph.steps.len() as u32).map(StepId) {
        sweep.declare(step, &mut uses)?;
    }
    let positions = uses
        .iter()
        .zip(0u32..)
        .map(|(used, at)| (used.resource.index(), at));
    let by_resource = Lists::grouped(graph.resources.len(), positions);
    for resource in 0..by_resource.len() {
        let uses = by_resource[resource].iter().map(|&at| &uses[at as usize]);
        sweep.writers.clear();
        uses.clone().try_for_each(|used| sweep.forwards(used))?;
        sweep.writers.clear();
        uses.rev().try_for_each(|used| sweep.backwards(used))?;
    }
    let pairs = sweep
        .pairs
        .iter()
        .map(|&(earlier, later)| (later.index(), earlier));
    Ok(Hazards {
        dependencies: Lists::grouped(graph.steps.len(), pairs),
        entries: sweep.entries,
        exits: sweep.exits,
    })
}

struct Sweep<'a> {
    graph: &'a Graph,
    writers: IntervalMap<StepId>,
    /// Dependencies, earlier step first.
    pairs: Vec<(StepId, StepId)>,
    entries: Vec<Boundary>,
    exits: Vec<Boundary>,
}

impl Sweep<'_> {
    /// Checks what one step declares, and lists its non-empty accesses.
    fn declare(&mut self, id: StepId, uses: &mut Vec<Boundary>) -> Result<(), PlanError> {
        let step = &self.graph.steps[id.index()];
        for &earlier in &step.after {
            if earlier >= id {
                let after = match self.graph.steps.get(earlier.index()) {
                    Some(other) => other.label.clone(),
                    None => format!("step {}", earlier.0),
                };
                return Err(PlanError::NotEarlier {
                    step: step.label.clone(),
                    after,
                });
            }
            self.pairs.push((earlier, id));
        }
        for access in &step.accesses {
            let range = access.range.clone();
            let Some(resource) = self.graph.resources.get(access.resource.index()) else {
                let resource = access.resource.0;
                return Err(PlanError::UnknownResource {
                    step: step.label.clone(),
                    resource,
                });
            };
            if range.start > range.end || range.end > resource.bytes {
                let bytes = resource.bytes;
                let (step, resource) = self.labels(id, access.resource);
                return Err(PlanError::OutOfBounds {
                    step,
                    resource,
                    range,
                    bytes,
                });
            }
            if !range.is_empty() {
                uses.push(Boundary {
                    step: id,
                    resource: access.resource,
                    range,
                    mode: access.mode,
                });
            }
        }
        self.check_size(id)
    }

    fn forwards(&mut self, used: &Boundary) -> Result<(), PlanError> {
        let lifetime = self.graph.resources[used.resource.index()].lifetime;
        for (range, writer) in self.writers.parts(used.range.clone()) {
            match writer {
                Some(&writer) if writer == used.step => return Err(self.overlap(used, range)),
                Some(&writer) => self.pairs.push((writer, used.step)),
                None if used.mode.reads() && lifetime != Lifetime::Persistent => {
                    let (step, resource) = self.labels(used.step, used.resource);
                    return Err(PlanError::Unwritten {
                        step,
                        resource,
                        range,
                    });
                }
                None => self.entries.push(Boundary { range, ..*used }),
            }
        }
        self.record(used)
    }

    fn backwards(&mut self, used: &Boundary) -> Result<(), PlanError> {
        for (range, writer) in self.writers.parts(used.range.clone()) {
            match writer {
                Some(&writer) if writer == used.step => return Err(self.overlap(used, range)),
                // The forward sweep has ordered the writes.
                Some(_) if used.mode.writes() => {}
                Some(&writer) => self.pairs.push((used.step, writer)),
                None => self.exits.push(Boundary { range, ..*used }),
            }
        }
        self.record(used)
    }

    fn record(&mut self, used: &Boundary) -> Result<(), PlanError> {
        if used.mode.writes() {
            self.writers.set(used.range.clone(), used.step);
        }
        self.check_size(used.step)
    }

    fn check_size(&self, step: StepId) -> Result<(), PlanError> {
        if self.pairs.len() + self.entries.len() + self.exits.len() > MAX_DEPENDENCIES {
            let step = self.graph.steps[step.index()].label.clone();
            return Err(PlanError::TooManyDependencies { step });
        }
        Ok(())
    }

    fn overlap(&self, used: &Boundary, range: Range<u64>) -> PlanError {
        let (step, resource) = self.labels(used.step, used.resource);
        PlanError::Overlap {
            step,
            resource,
            range,
        }
    }

    fn labels(&self, step: StepId, resource: ResourceId) -> (String, String) {
        let step = &self.graph.steps[step.index()];
        (
            step.label.clone(),
            self.graph.resources[resource.index()].label.clone(),
        )
    }
}
