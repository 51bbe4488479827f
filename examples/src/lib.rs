//! Crosswire's examples.
