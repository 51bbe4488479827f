//! The rules of a plan, and how a broken one is reported.

/// The rules that a plan must keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// Every step is in one batch, on a lane that can run it, and the plan's lists agree.
    Structure,
    /// A batch waits only for earlier batches, so every wait can follow its signal.
    Direction,
    /// Steps that conflict are ordered by edges or a barrier, whatever the order of issue.
    Hazard,
    /// Vulkan acquires and releases all memory that it shares with CUDA.
    Ownership,
    /// Buffers fit their blocks, and no block is live twice.
    Aliasing,
    /// The entries and exits, which order one run against another, are exactly the graph's.
    AcrossRuns,
    /// No step waits for a gate, a host step or an earlier run unless its accesses imply it.
    Blocker,
}

/// A fault in a plan, which means a fault in the planner.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the plan is unsound: {message}")]
#[non_exhaustive]
pub struct Violation {
    /// The rule that it breaks.
    pub rule: Rule,
    /// Where, by the user's labels.
    pub message: String,
}

/// Returns a [`Violation`] of the rule unless the condition holds.
macro_rules! require {
    ($condition:expr, $rule:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Violation { rule: $crate::Rule::$rule, message: format!($($message)+) });
        }
    };
}
pub(super) use require;
