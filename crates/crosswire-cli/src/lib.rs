//! The crosswire command.
