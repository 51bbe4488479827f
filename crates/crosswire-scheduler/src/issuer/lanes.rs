//! Hands out the GPU lanes' tickets, and follows their timelines.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::cause::Cause;
use super::ids::{NodeId, RunId};
use super::lane_state::InFlight;
use super::run::State;
use super::state::Issuer;
use super::ticket::{Clock, Issued, Part, Ticket};
use crate::lanes::Lane;
use crate::plan::BatchId;

impl<E: Clone> Issuer<E> {
    /// The next submission for a GPU lane, unless none is ready or the lane has a ticket out.
    ///
    /// It holds the oldest ready batch and all that can go with it: the ready batches of the same
    /// stage, of other runs too if the plan groups runs, and those that only wait for these.
    pub fn next(&mut self, lane: Lane) -> Option<Ticket> {
        let state = self
            .lanes
            .get_mut(lane.index())
            .filter(|state| state.has_work())?;
        let first = *state.ready.first()?;
        state.out = Some(first);
        let run = &self.runs[first.run];
        let (pipeline, plan) = (run.pipeline, &run.program.plan);
        let stage = plan.batches[first.batch.index()].stage;
        let last_run = if plan.group_runs {
            RunId(u64::MAX)
        } else {
            first.run
        };
        let last = NodeId {
            run: last_run,
            batch: BatchId(u32::MAX),
        };

        let mut parts = SmallVec::<[Part; 1]>::new();
        let same_stage = (pipeline, stage, first)..=(pipeline, stage, last);
        for (_, _, id) in state.by_stage.extract_if(same_stage, |_| true) {
            state.ready.remove(&id);
            match parts.last_mut() {
                Some(part) if part.run == id.run => part.batches.push(id.batch),
                _ => parts.push(Part {
                    run: id.run,
                    batches: vec![id.batch],
                }),
            }
        }
        let mut needs = Clock::default();
        for part in &mut parts {
            self.fuse(part, stage, &mut needs);
        }
        let waits = needs
            .beyond(self.lanes[lane.index()].waited, &self.table)
            .filter(|wait| wait.lane().row != lane.row);
        let value = self.issued.get(lane);
        Some(Ticket {
            lane,
            pipeline,
            stage,
            needs,
            waits: waits.collect(),
            parts,
            value,
        })
    }

    /// Takes a part's batches, and adds those of its stage that wait for nothing else.
    fn fuse(&mut self, part: &mut Part, stage: u32, needs: &mut Clock) {
        let run = &mut self.runs[part.run];
        let mut counted = SmallVec::<[BatchId; 16]>::new();
        let mut at = 0;
        while let Some(&batch) = part.batches.get(at) {
            at += 1;
            run.nodes[batch.index()].state = State::Out;
            needs.join(&run.nodes[batch.index()].clock);
            // Dependants ascend, so those of the same stage come first.
            let dependants = run.program.dependants[batch.index()].iter();
            for &next in
                dependants.take_while(|d| run.program.plan.batches[d.index()].stage == stage)
            {
                let node = &mut run.nodes[next.index()];
                node.fused += 1;
                counted.push(next);
                if node.fused == node.pending && node.failure.is_none() {
                    part.batches.push(next);
                }
            }
        }
        counted
            .iter()
            .for_each(|batch| run.nodes[batch.index()].fused = 0);
        part.batches.sort_unstable();
    }

    /// Takes a ticket back, with the runs whose parts failed.
    ///
    /// If the ticket signalled, failed parts count as issued too, so nothing is reused under them.
    /// If it did not, every part has failed and its waits do not count as made.
    ///
    /// # Panics
    /// If the ticket did not signal and there is no failure to blame.
    pub fn finish(&mut self, ticket: Ticket, failures: Vec<(RunId, E)>) {
        let Ticket {
            lane, value, needs, ..
        } = ticket;
        let signalled = value > self.issued.get(lane);
        let blame = failures.first().map(|(_, error)| error);
        let blame = blame
            .or(self.lost.as_ref().map(|(error, _)| error))
            .filter(|_| !signalled)
            .cloned();
        assert!(
            signalled || blame.is_some(),
            "a ticket either signals or fails"
        );

        let clock = Clock::at(lane, value);
        self.lanes[lane.index()].out = None;
        if signalled {
            self.issued.join(&clock);
            self.lanes[lane.index()].waited.join(&needs);
            for part in &ticket.parts {
                self.launch(lane, value, part, needs);
            }
        }
        self.admit(ticket.pipeline);
        for part in &ticket.parts {
            let nodes = part.batches.iter().map(|&batch| NodeId {
                run: part.run,
                batch,
            });
            let own = failures
                .iter()
                .find(|(run, _)| *run == part.run)
                .map(|(_, error)| error);
            if let Some(error) = own.or(blame.as_ref()) {
                self.fail(part.run, &part.batches, Cause::Own(error.clone()));
            }
            for id in nodes {
                if signalled {
                    self.runs[id].clock = clock;
                }
                self.resolve(id);
            }
        }
        self.settle();
    }

    /// Notes that a part is on the device.
    fn launch(&mut self, lane: Lane, value: u64, part: &Part, needs: Clock) {
        let state = &mut self.lanes[lane.index()];
        let first = NodeId {
            run: part.run,
            batch: part.batches[0],
        };
        state.in_flight.push_back(InFlight {
            value,
            first,
            needs,
        });
        let wakes = &self.runs[part.run].program.wakes;
        if state.marks.back() != Some(&value)
            && part.batches.iter().any(|batch| wakes[batch.index()])
        {
            state.marks.push_back(value);
        }
        if lane.computes() {
            self.start_computing(part.run);
        }
    }

    /// Reports that a lane's timeline has reached a value. Anything above the last value issued is
    /// read as that value.
    pub fn progress(&mut self, lane: Lane, completed: u64) {
        let completed = completed.min(self.issued.get(lane));
        if completed <= self.completed.get(lane) {
            return;
        }
        self.completed.join(&Clock::at(lane, completed));
        let at = lane.index();
        while self.lanes[at]
            .marks
            .pop_front_if(|mark| *mark <= completed)
            .is_some()
        {}
        while let Some(part) = self.lanes[at]
            .in_flight
            .pop_front_if(|part| part.value <= completed)
        {
            if lane.computes() {
                self.stop_computing(part.first.run);
            }
        }
        while let Some(&Reverse((value, sleeper))) = self.lanes[at].sleepers.peek()
            && value <= completed
        {
            self.lanes[at].sleepers.pop();
            self.wake(sleeper);
        }
    }

    /// The last value whose signal a lane has issued. Zero for the host.
    pub fn issued(&self, lane: Lane) -> u64 {
        self.issued.get(lane)
    }

    /// The last value that a lane is known to have reached. Zero for the host.
    pub fn completed(&self, lane: Lane) -> u64 {
        self.completed.get(lane)
    }

    /// The next value of a lane that is worth waking for: the lowest that a host step may need or
    /// that ends a run, or else the last one issued. `None` if the lane is idle.
    pub fn watch(&self, lane: Lane) -> Option<Issued> {
        let state = self.lanes.get(lane.index())?;
        let last = state.in_flight.back()?.value;
        let mark = state.marks.front().copied().unwrap_or(last);
        let sleeper = state
            .sleepers
            .peek()
            .map_or(last, |Reverse((value, _))| *value);
        Some(Clock::at(lane, mark.min(sleeper)).token(lane))
    }
}
