//! The memory and the values that one run's arguments stand for.

use std::sync::Arc;

use crate::backend::{Address, Place};
use crate::decl::{Decl, Extent, Held, InputId};

/// Where a resource's memory is found.
#[derive(Clone)]
pub(crate) enum Located {
    /// No step uses it.
    Nowhere,
    Fixed(Arc<Place>),
    /// In the run's input with this index.
    PerRun(u32),
}

pub(crate) struct Bindings {
    pub graph: u64,
    /// How many runs of its pipeline were submitted before it.
    pub number: u64,
    /// By the resources' indices.
    pub places: Arc<[Located]>,
    /// By the inputs' indices.
    pub values: Vec<Held>,
}

impl Bindings {
    pub fn place(&self, resource: u32) -> &Place {
        match &self.places[resource as usize] {
            Located::Fixed(place) => place,
            Located::PerRun(input) => &self.values[*input as usize].memory().place,
            Located::Nowhere => unreachable!("whatever a step uses is allocated"),
        }
    }

    pub fn address(&self, extent: &Extent) -> Address {
        self.place(extent.resource.index)
            .address
            .slice(extent.offset, extent.bytes)
    }

    /// An argument's bytes, if it is passed by value.
    pub fn scalar<'a>(&'a self, arg: &'a Decl) -> Option<&'a [u8]> {
        match arg {
            Decl::Value(bytes, _) => Some(bytes),
            Decl::Param(input, _) => Some(self.values[input.index as usize].identity()),
            _ => None,
        }
    }

    /// The value of a per-run size.
    pub fn count(&self, input: InputId) -> u32 {
        bytemuck::pod_read_unaligned(self.values[input.index as usize].identity())
    }

    /// Bytes that are equal in two runs only if these inputs are.
    pub fn fingerprint<'a>(&'a self, inputs: &'a [u32]) -> impl Iterator<Item = u8> + 'a {
        inputs
            .iter()
            .flat_map(|&input| self.values[input as usize].identity())
            .copied()
    }
}
