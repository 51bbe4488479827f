//! The executor: threads that ask the scheduler's state machine what may be issued, and issue it.
//!
//! One thread issues each GPU lane's work, one watches each lane's timeline, and a pool runs host
//! steps. They share one lock, under which no driver call is made and no user code runs.

mod bell;
mod cuda_lane;
mod engine;
mod frame;
mod guard;
mod job;
mod kernel;
mod lane;
mod loss;
mod pool;
mod record;
mod replay;
#[cfg_attr(test, path = "../../tests/threads/mod.rs")]
mod sync;
mod threads;
mod twin_lane;
mod vulkan_lane;
mod wait;
mod watcher;

pub(crate) use engine::Engine;
pub(crate) use frame::{After, Frame, RunData, Shared};
pub(crate) use guard::refuse_inside_step;
pub(crate) use threads::Threads;
pub(crate) use wait::Until;
