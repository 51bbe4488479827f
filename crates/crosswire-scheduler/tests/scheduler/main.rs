//! Tests of the planner, the verifier and the issuer. None needs a GPU.

mod graphs;
mod planning;
