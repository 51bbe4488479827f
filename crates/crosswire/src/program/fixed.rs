//! The bytes that a WGSL shader takes for granted in each buffer.
//!
//! Only an array of no fixed length is checked against the bound range. Any other access is checked
//! against its type, and past the range a driver may touch whatever else is in the allocation.

use std::collections::BTreeMap;

use crosswire_vulkan::{Binding, Stage};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use naga::{AddressSpace, ArraySize, Handle, Module, ShaderStage, Type, TypeInner};

use crate::error::{Error, ErrorKind, Result};

/// The names and fixed sizes of the buffers that entry points use, by group and binding.
#[derive(Default)]
pub(crate) struct FixedParts(BTreeMap<(u32, u32), (Vec<String>, u32)>);

impl FixedParts {
    /// Adds an entry point of a shader that has compiled.
    pub(super) fn add(&mut self, text: &str, stage: Stage, entry: Option<&str>) -> Result<()> {
        let failed = |error: &dyn ToString| Error::new(ErrorKind::Compile, error.to_string());
        let module = naga::front::wgsl::parse_str(text).map_err(|error| failed(&error))?;
        let mut validator = Validator::new(ValidationFlags::empty(), Capabilities::all());
        let info = validator
            .validate(&module)
            .map_err(|error| failed(&error))?;
        let stage = match stage {
            Stage::Compute => ShaderStage::Compute,
            Stage::Vertex => ShaderStage::Vertex,
            Stage::Fragment => ShaderStage::Fragment,
        };
        for (index, point) in module.entry_points.iter().enumerate() {
            if point.stage != stage || entry.is_some_and(|name| name != point.name) {
                continue;
            }
            for (handle, variable) in module.global_variables.iter() {
                if let (Some(at), Some(name)) = (&variable.binding, &variable.name)
                    && variable.space != AddressSpace::Handle
                    && !info.get_entry_point(index)[handle].is_empty()
                {
                    let (names, bytes) = self.0.entry((at.group, at.binding)).or_default();
                    names.push(name.clone());
                    *bytes = fixed_bytes(&module, variable.ty).max(*bytes);
                }
            }
        }
        Ok(())
    }

    /// The least size of each binding, which is 0 if it is not a WGSL buffer.
    pub fn least_bytes<'a>(&'a self, bindings: &'a [Binding]) -> impl Iterator<Item = u32> + 'a {
        // Both are in order, which tells apart two stages' variables of the same name.
        let mut rest = self.0.values();
        bindings.iter().map(move |binding| {
            let mut ahead = rest.clone();
            let found = ahead.find(|(names, _)| names.contains(&binding.name));
            found.map_or(0, |&(_, bytes)| {
                rest = ahead;
                bytes
            })
        })
    }
}

/// A type's size, up to the array of no fixed length that it may end with.
fn fixed_bytes(module: &Module, of: Handle<Type>) -> u32 {
    let is_open = |of: Handle<Type>| {
        matches!(
            module.types[of].inner,
            TypeInner::Array {
                size: ArraySize::Dynamic,
                ..
            }
        )
    };
    match &module.types[of].inner {
        _ if is_open(of) => 0,
        TypeInner::Struct { members, span } => match members.last() {
            Some(last) if is_open(last.ty) => last.offset,
            _ => *span,
        },
        other => other.size(module.to_ctx()),
    }
}
