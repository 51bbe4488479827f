//! Inference layers, models and checkpoints for Crosswire.
