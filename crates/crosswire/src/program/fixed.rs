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
///
/// A shader with an array of atomics may clamp its indices rather than skip them, and so needs one
/// element there.
fn fixed_bytes(module: &Module, of: Handle<Type>) -> u32 {
    let is_atomic_array = |(_, of): (_, &Type)| matches!(of.inner, TypeInner::Array { base, .. } if holds_atomics(module, base));
    let open = |of: Handle<Type>| match module.types[of].inner {
        TypeInner::Array {
            size: ArraySize::Dynamic,
            stride,
            ..
        } => Some(if module.types.iter().any(is_atomic_array) {
            stride
        } else {
            0
        }),
        _ => None,
    };
    open(of).unwrap_or_else(|| match &module.types[of].inner {
        TypeInner::Struct { members, span } => (members
            .last()
            .and_then(|last| Some(last.offset + open(last.ty)?)))
        .unwrap_or(*span),
        other => other.size(module.to_ctx()),
    })
}

/// An array within the type counts by itself, as a type of the module.
fn holds_atomics(module: &Module, of: Handle<Type>) -> bool {
    match &module.types[of].inner {
        TypeInner::Struct { members, .. } => members
            .iter()
            .any(|member| holds_atomics(module, member.ty)),
        other => matches!(other, TypeInner::Atomic(_)),
    }
}
