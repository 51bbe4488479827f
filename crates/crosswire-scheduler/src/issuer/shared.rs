//! Orders runs that use the same rings and persistent resources.

use super::cause::Cause;
use super::ids::{NodeId, RunId, SharedKey};
use super::program::Program;
use super::run::{Follower, State};
use super::state::Issuer;
use super::users::Users;

impl<E: Clone> Issuer<E> {
    /// Makes a new run wait for the earlier users of what it shares, and records it as the latest.
    pub(super) fn enter(&mut self, run: RunId, program: &Program, keys: &[SharedKey]) {
        let mut leaders = Vec::new();
        let mut poisoned = Vec::new();
        for entry in &program.entries {
            let Some(ranges) = self.shared.get(&keys[entry.key]) else {
                continue;
            };
            let node = NodeId {
                run,
                batch: entry.batch,
            };
            let reads =
                (entry.persistent && entry.mode.reads()).then_some((entry.step, entry.resource));
            for users in ranges
                .parts(entry.range.clone())
                .filter_map(|(_, users)| users)
            {
                leaders.extend(
                    users
                        .writer
                        .map(|writer| (writer, Follower { node, reads })),
                );
                if entry.mode.writes() {
                    let follower = Follower { node, reads: None };
                    leaders.extend(users.readers.iter().map(|&reader| (reader, follower)));
                }
                let Some((reader, resource)) = reads else {
                    continue;
                };
                let failure = users
                    .writer
                    .and_then(|writer| self.runs[writer.run].failure(writer.batch));
                if let Some(by) = failure.map(Cause::error).or(users.poison.as_ref()) {
                    poisoned.push((
                        entry.batch,
                        Cause::Poisoned {
                            reader,
                            resource,
                            by: by.clone(),
                        },
                    ));
                }
            }
        }
        for (leader, follower) in leaders {
            self.follow(leader, follower);
        }
        for (batch, cause) in poisoned {
            self.fail(run, &[batch], cause);
        }

        for exit in &program.exits {
            let node = NodeId {
                run,
                batch: exit.batch,
            };
            let ranges = self.shared.entry(keys[exit.key]).or_default();
            if exit.mode.writes() {
                ranges.set(
                    exit.range.clone(),
                    Users {
                        writer: Some(node),
                        ..Users::default()
                    },
                );
            } else {
                ranges.edit(exit.range.clone(), |users| {
                    users.readers.push(node);
                    true
                });
            }
        }
    }

    fn follow(&mut self, leader: NodeId, follower: Follower) {
        if self.runs[leader].state == State::Resolved {
            let clock = self.runs[leader].clock;
            self.runs[follower.node].clock.join(&clock);
        } else {
            self.runs[leader.run]
                .followers
                .entry(leader.batch)
                .or_default()
                .push(follower);
            self.runs[follower.node].pending += 1;
            self.runs[follower.node.run]
                .leaders
                .push((follower.node.batch, leader));
        }
    }

    /// Forgets a finished run's uses, but for the persistent ranges that it failed to write.
    pub(super) fn leave(&mut self, id: RunId) {
        let run = &self.runs[id];
        // One visit drops all of a range's readers, and a visit for each would take quadratic time.
        let places = run.program.exits.chunk_by(|a, b| a.place() == b.place());
        for exit in places.map(|uses| &uses[0]) {
            let Some(ranges) = self.shared.get_mut(&run.keys[exit.key]) else {
                continue;
            };
            ranges.edit(exit.range.clone(), |users| {
                if let Some(writer) = users.writer.take_if(|writer| writer.run == id) {
                    let failure = run.failure(writer.batch).filter(|_| exit.persistent);
                    users.poison = failure.map(|cause| cause.error().clone());
                }
                users.readers.retain(|reader| reader.run != id);
                users.writer.is_some() || !users.readers.is_empty() || users.poison.is_some()
            });
        }
    }
}
