//! The state machine that decides what may be handed to a driver, and when.
//!
//! A batch is *resolved* once it is issued, done on the host, or skipped. It then carries a clock:
//! the issued values that its dependants have to wait for. A batch goes out only when all its
//! dependencies are resolved, so every wait names a signal that a driver already has.
//!
//! `state` holds the data. The modules that act on it each call only those before them:
//! `queueing`, `grouping`, `failure`, `shared`, `flow`, and then the executor's entry points in
//! `events`, `lanes`, `host`, `status` and `stall`.

mod cause;
mod events;
mod failure;
mod flow;
mod grouping;
mod host;
mod host_queue;
mod ids;
mod lane_state;
mod lanes;
mod program;
mod queueing;
mod run;
mod shared;
mod stall;
mod state;
mod status;
mod ticket;
mod users;

pub use self::cause::Cause;
pub use self::ids::{PipelineId, RunId, SharedKey};
pub use self::stall::{Stall, StallReason};
pub use self::state::Issuer;
pub use self::status::{RunStatus, Status};
pub use self::ticket::{HostTicket, Issued, Part, Ticket};
