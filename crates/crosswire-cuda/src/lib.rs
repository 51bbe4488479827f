//! The CUDA side of Crosswire.
