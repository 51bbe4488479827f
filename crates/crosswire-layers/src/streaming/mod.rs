//! Keeps a model's weights within budgets of GPU and host memory.
//!
//! Divide the checkpoint into [`Block`]s, load them into a [`Streamer`], and [`fetch`](Supply::fetch)
//! each as you add its steps to a graph. Blocks that do not fit on the GPU are uploaded in every
//! run, while earlier ones compute.

// `residency` and `packing` know nothing of checkpoints or graphs. `store` loads what they decide,
// and `fetch` brings that to a graph. The decoder uses those two directly, to cut matrices by rows.
// `on_demand` uses the first two for a model that is not a graph.
mod block;
pub(crate) mod fetch;
pub(crate) mod matrix;
#[doc(hidden)]
pub mod on_demand;
pub(crate) mod packing;
mod pinning;
pub(crate) mod residency;
pub(crate) mod store;
mod streamer;

pub use block::{Block, Weights};
pub use streamer::{Streamer, StreamerOptions, Supply};
