//! What a graph's steps are compiled against.

use crate::backend::Backend;
use crate::decl::{Decl, InputDecl, ResourceDecl};

pub(super) const OTHER_GPU: &str = "was made on another `Gpu`";

/// A graph's resources and inputs, and the GPU that it is for.
pub(crate) struct Draft<'a> {
    pub backend: &'a Backend,
    pub id: u64,
    pub resources: Vec<ResourceDecl>,
    pub inputs: Vec<InputDecl>,
}

impl Draft<'_> {
    /// An argument, as an error names it.
    pub(super) fn describe(&self, arg: &Decl) -> String {
        let label = || &self.resources[arg.resource().unwrap_or_default()].label;
        match arg {
            Decl::Buffer { .. } => format!("buffer {:?}", label()),
            Decl::Image { .. } => format!("image {:?}", label()),
            Decl::Param(input, element) => format!(
                "parameter {:?} ({element})",
                self.inputs[input.index as usize].label
            ),
            Decl::Value(_, element) => format!("a value of {element}"),
            Decl::Sampler(_) => "a sampler".into(),
            Decl::Null => "`None`".into(),
        }
    }
}
