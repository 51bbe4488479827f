//! The constants that are set when a shader compiles: WGSL's overrides, and SPIR-V's specialization.

use std::fmt;

use crate::error::{Error, Result};
use crate::types::Number;

/// A value for one of a shader's constants. Any number or `bool` converts to it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum ConstantValue {
    /// For a `bool`.
    Bool(bool),
    /// For any number that can hold it, or as 0 or 1 for a `bool`.
    Integer(i128),
    /// For a float, which rounds it, or if it is whole for an integer.
    Float(f64),
}

macro_rules! convert {
    ($variant:ident($inner:ty): $($from:ty),*) => {$(
        impl From<$from> for ConstantValue {
            fn from(value: $from) -> Self {
                Self::$variant(value as $inner)
            }
        }
    )*};
}
convert!(Bool(bool): bool);
convert!(Integer(i128): u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
convert!(Float(f64): f32, f64);

impl From<half::f16> for ConstantValue {
    fn from(value: half::f16) -> Self {
        Self::Float(value.into())
    }
}

impl ConstantValue {
    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// Its bits as a `number`, if that can hold it. A signed integer's sign fills all 64.
    pub(crate) fn bits(self, number: Number) -> Option<u64> {
        let float = self.to_f64();
        let whole = match self {
            Self::Integer(value) => Some(value),
            _ => (float.fract() == 0.0).then_some(float as i128),
        };
        let within = |from: i128, to: i128| Some(whole.filter(|n| (from..to).contains(n))? as u64);
        let rounded = |to: f64, bits: u64| (to.is_finite() == float.is_finite()).then_some(bits);
        match number {
            Number::Bool => within(0, 2),
            Number::Uint(bytes @ 1..=8) => within(0, 1 << (8 * bytes)),
            Number::Sint(bytes @ 1..=8) => within(-1 << (8 * bytes - 1), 1 << (8 * bytes - 1)),
            Number::Float(2) => {
                let half = half::f16::from_f64(float);
                rounded(half.into(), half.to_bits().into())
            }
            Number::Float(4) => rounded((float as f32).into(), (float as f32).to_bits().into()),
            Number::Float(8) => Some(float.to_bits()),
            _ => None,
        }
    }
}

impl fmt::Display for ConstantValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

/// The values that a caller gave, each under a name or an id.
pub(crate) type Settings = [(String, ConstantValue)];

/// A constant that a shader lets its caller set.
#[derive(Clone, Debug)]
pub(crate) struct Settable {
    pub names: Vec<String>,
    pub id: Option<u32>,
}

impl Settable {
    fn answers_to(&self, key: &str) -> bool {
        self.names.iter().any(|name| name == key) || self.id.is_some_and(|id| key.parse() == Ok(id))
    }

    /// The last value that it was given, and that value's bits as a `number`.
    pub fn value(&self, given: &Settings, number: Number) -> Result<Option<(ConstantValue, u64)>> {
        let Some(&(_, value)) = given.iter().rfind(|(key, _)| self.answers_to(key)) else {
            return Ok(None);
        };
        let bits = value.bits(number).ok_or_else(|| {
            Error::compile(format!(
                "constant {self} is {number}, and cannot hold {value}"
            ))
        })?;
        Ok(Some((value, bits)))
    }
}

impl fmt::Display for Settable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.names.first(), self.id) {
            (Some(name), Some(id)) => write!(f, "`{name}` (id {id})"),
            (Some(name), None) => write!(f, "`{name}`"),
            (None, id) => write!(f, "{}", id.unwrap_or_default()),
        }
    }
}

/// Refuses a setting that none of a program's stages both was given and has.
pub(crate) fn check_known(stages: &[(&Settings, &[Settable])]) -> Result<()> {
    let is_taken = |key: &str| {
        stages.iter().any(|(given, settable)| {
            given.iter().any(|(other, _)| other == key)
                && settable.iter().any(|one| one.answers_to(key))
        })
    };
    for (given, settable) in stages {
        if let Some((key, _)) = given.iter().find(|(key, _)| !is_taken(key)) {
            let names: Vec<_> = settable.iter().map(Settable::to_string).collect();
            let names = if names.is_empty() {
                "none".into()
            } else {
                names.join(", ")
            };
            return Err(Error::compile(format!(
                "the shader has no constant `{key}` to set; it has {names}"
            )));
        }
    }
    Ok(())
}
