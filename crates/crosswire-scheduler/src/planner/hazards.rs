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
    /// The parts of accesses to shared resources that no write precedes.
    pub entries: Vec<Boundary>,
    /// Likewise, those that no write follows.
    pub exits: Vec<Boundary>,
    /// For each resource of a run's own, the steps with an access that no write precedes.
    pub firsts: Lists<StepId>,
    /// Likewise, those with an access that no write follows.
    pub lasts: Lists<StepId>,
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
        ends: Vec::new(),
        found: 0,
    };
    let mut uses = Vec::with_capacity(2 * graph.steps.len());
    for step in (0..graph.steps.len() as u32).map(StepId) {
        sweep.declare(step, &mut uses)?;
    }
    let positions = uses
        .iter()
        .zip(0u32..)
        .map(|(used, at)| (used.resource.index(), at));
    let by_resource = Lists::grouped(graph.resources.len(), positions);
    let (mut firsts, mut lasts) = (Lists::new(), Lists::new());
    for resource in 0..by_resource.len() {
        let uses = by_resource[resource].iter().map(|&at| &uses[at as usize]);
        uses.clone().try_for_each(|used| sweep.forwards(used))?;
        sweep.turn(&mut firsts);
        uses.rev().try_for_each(|used| sweep.backwards(used))?;
        sweep.turn(&mut lasts);
    }
    drop(uses);
    let pairs = sweep
        .pairs
        .iter()
        .map(|&(earlier, later)| (later.index(), earlier));
    Ok(Hazards {
        dependencies: Lists::grouped(graph.steps.len(), pairs),
        entries: sweep.entries,
        exits: sweep.exits,
        firsts,
        lasts,
    })
}

struct Sweep<'a> {
    graph: &'a Graph,
    writers: IntervalMap<StepId>,
    /// Dependencies, earlier step first.
    pairs: Vec<(StepId, StepId)>,
    entries: Vec<Boundary>,
    exits: Vec<Boundary>,
    /// The steps that met no writer in this sweep of a run's own resource.
    ends: Vec<StepId>,
    /// How many of those all earlier sweeps found.
    found: usize,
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
                None if lifetime.is_shared() => self.entries.push(Boundary { range, ..*used }),
                None => self.ends.push(used.step),
            }
        }
        self.record(used)
    }

    fn backwards(&mut self, used: &Boundary) -> Result<(), PlanError> {
        let lifetime = self.graph.resources[used.resource.index()].lifetime;
        for (range, writer) in self.writers.parts(used.range.clone()) {
            match writer {
                Some(&writer) if writer == used.step => return Err(self.overlap(used, range)),
                // The forward sweep has ordered the writes.
                Some(_) if used.mode.writes() => {}
                Some(&writer) => self.pairs.push((used.step, writer)),
                None if lifetime.is_shared() => self.exits.push(Boundary { range, ..*used }),
                None => self.ends.push(used.step),
            }
        }
        self.record(used)
    }

    /// Ends a sweep.
    fn turn(&mut self, ends: &mut Lists<StepId>) {
        ends.push(&self.ends);
        self.found += self.ends.len();
        self.ends.clear();
        self.writers.clear();
    }

    fn record(&mut self, used: &Boundary) -> Result<(), PlanError> {
        if used.mode.writes() {
            self.writers.set(used.range.clone(), used.step);
        }
        self.check_size(used.step)
    }

    fn check_size(&self, step: StepId) -> Result<(), PlanError> {
        let ends = self.entries.len() + self.exits.len() + self.ends.len() + self.found;
        if self.pairs.len() + ends > MAX_DEPENDENCIES {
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
