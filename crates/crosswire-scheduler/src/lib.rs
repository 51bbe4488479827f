//! Plans graphs of Vulkan, CUDA and host steps, and decides what to issue next.
//!
//! **This crate is part of `crosswire`'s implementation and has no stable API.** Any release may
//! change anything in it. Depend on `crosswire` instead.
//!
//! Everything here is plain data: no driver is called. [`plan`] turns a [`Graph`] into a [`Plan`],
//! and the [`Issuer`] tells an executor which of the plan's batches it may hand to a driver.
//!
//! ```
//! use crosswire_scheduler::*;
//!
//! let mut graph = Graph::default();
//! let x = graph.add_resource(Resource::new("x", 64, Lifetime::Kept, Space::Device));
//! graph.add_step(Step::new("fill", Work::Vulkan, [Access::write(x, 0..64)]));
//! graph.add_step(Step::new("square", Work::Cuda, [Access::update(x, 0..64)]));
//!
//! let plan = plan(&graph, &Options::default())?;
//! assert_eq!(plan.crossings, 1);
//!
//! let mut issuer = Issuer::<String>::new();
//! let pipeline = issuer.add_pipeline(plan.into());
//! issuer.submit(pipeline, &[]);
//!
//! // CUDA gets nothing until the signal that it waits for has been issued.
//! assert!(issuer.next(Lane::Cuda).is_none());
//! let mut ticket = issuer.next(Lane::Vulkan).unwrap();
//! let filled = ticket.signal(|_value| Ok::<_, String>(()))?;
//! issuer.finish(ticket, Vec::new());
//! assert_eq!(issuer.next(Lane::Cuda).unwrap().waits(), [filled]);
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod error;
mod graph;
mod intervals;
mod issuer;
mod lists;
mod plan;
mod planner;
mod print;
mod verifier;

pub use error::{MAX_DEPENDENCIES, MAX_STEPS, PlanError};
pub use graph::{
    Access, Graph, Lane, Lifetime, Mode, Options, Resource, ResourceId, Space, Step, StepId, Work,
};
pub use issuer::{
    Cause, HostTicket, Issued, Issuer, Part, PipelineId, RunId, RunStatus, SharedKey, Stall,
    StallReason, Status, Ticket,
};
pub use plan::{Batch, BatchId, Block, Boundary, Op, PlacedStep, Plan, Stage};
pub use planner::plan;
pub use verifier::{Rule, Violation, verify};
