//! Kernels: compiling them, reading and checking their signatures, loading and launching them.

pub(crate) mod check;
pub(crate) mod compile;
mod cubin;
pub(crate) mod inline;
pub(crate) mod launch;
mod mangled;
pub(crate) mod module;
pub(crate) mod nvrtc;
mod probe;
mod ptx;
pub(crate) mod signature;
mod source;

/// The most bytes of arguments that any GPU takes, and so the most parameters.
const MAX_PARAM_BYTES: usize = 32_764;
