//! Crosswire's benchmarks and their hand-written baselines.
