//! A fake `libcuda`. It runs no kernel.

mod entry_points;
mod tracking;
