//! Hands out host steps, and takes their results.

use super::cause::Cause;
use super::ids::NodeId;
use super::run::State;
use super::state::Issuer;
use super::ticket::HostTicket;

impl<E: Clone> Issuer<E> {
    /// The oldest host step whose dependencies are complete, and which is not out for another run.
    ///
    /// With `oldest_only`, gives it only if it is older than all that are out. A full pool asks
    /// that way, and starts one more thread if it gets a ticket.
    pub fn next_host(&mut self, oldest_only: bool) -> Option<HostTicket> {
        let (run, step) = *self.host.eligible.first()?;
        if oldest_only && self.host.out.first().is_some_and(|&out| out < (run, step)) {
            return None;
        }
        let (pipeline, batch) = (self.runs[run].pipeline, self.runs[run].batch_of(step));
        self.runs[NodeId { run, batch }].state = State::Out;
        self.host.out.insert((run, step));
        self.host.edit(pipeline, step, |closure| {
            closure.running = closure.ready.pop_first()
        });
        Some(HostTicket {
            run,
            pipeline,
            step,
        })
    }

    /// Takes a host ticket back, with the step's result.
    pub fn finish_host(&mut self, ticket: HostTicket, result: Result<(), E>) {
        let HostTicket {
            run,
            pipeline,
            step,
        } = ticket;
        self.host.out.remove(&(run, step));
        self.host
            .edit(pipeline, step, |closure| closure.running = None);
        let id = NodeId {
            run,
            batch: self.runs[run].batch_of(step),
        };
        if let Err(error) = result {
            self.fail(run, &[id.batch], Cause::Own(error));
        }
        // All that the step waited for is complete, so its dependants need no wait.
        self.runs[id].clock = Default::default();
        self.resolve(id);
        self.settle();
    }
}
