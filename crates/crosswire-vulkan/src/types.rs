//! The types that a shader gives to its buffers, push constants and inputs, with their layout.

use std::fmt;
use std::sync::Arc;

/// A type of number. Those that come in several sizes have theirs, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    /// Floating point.
    Float(u32),
    /// Signed integer.
    Sint(u32),
    /// Unsigned integer.
    Uint(u32),
    /// The upper half of an `f32`.
    Bf16,
    /// A byte that is 0 or 1.
    Bool,
}

/// A shader's type.
#[derive(Clone, Debug)]
pub(crate) enum Type {
    Number(Number),
    /// A pointer into device memory.
    Address,
    Vector(Number, u32),
    Matrix {
        number: Number,
        columns: u32,
        rows: u32,
        /// From one column to the next, or from row to row.
        stride: u32,
        row_major: bool,
    },
    Array {
        element: Arc<Type>,
        /// `None` if it runs to the end of its buffer.
        len: Option<u32>,
        stride: u32,
    },
    Struct(Arc<Struct>),
}

/// A struct, with what its members add up to: types that share structs can be vast when unfolded.
#[derive(Debug)]
pub(crate) struct Struct {
    name: String,
    pub members: Vec<Member>,
    end: u32,
    packed_bytes: u32,
    numbers: Vec<Number>,
}

/// One member of a struct, or of a shader's push constants.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub name: String,
    pub offset: u32,
    pub of: Type,
}

impl Number {
    /// Its size.
    pub fn bytes(self) -> u32 {
        match self {
            Self::Float(bytes) | Self::Sint(bytes) | Self::Uint(bytes) => bytes,
            Self::Bf16 => 2,
            Self::Bool => 1,
        }
    }

    pub(crate) fn is_integer(self) -> bool {
        matches!(self, Self::Sint(_) | Self::Uint(_))
    }
}

impl Member {
    /// Where its last number ends.
    pub fn end(&self) -> u32 {
        self.offset.saturating_add(self.of.end())
    }
}

impl Type {
    pub fn structure(name: String, members: Vec<Member>) -> Self {
        let mut numbers = Vec::new();
        for number in members.iter().flat_map(|member| member.of.numbers()) {
            if !numbers.contains(&number) {
                numbers.push(number);
            }
        }
        let packed = members.iter().map(|member| member.of.packed_bytes());
        Self::Struct(Arc::new(Struct {
            name,
            end: members.iter().map(Member::end).max().unwrap_or(0),
            packed_bytes: packed.fold(0, u32::saturating_add),
            numbers,
            members,
        }))
    }

    /// A matrix or an array as memory holds it: what repeats, how often, and how far apart.
    /// An array of no fixed length counts as one element.
    pub fn repeats(&self) -> Option<(Self, u32, u32)> {
        match *self {
            Self::Matrix {
                number,
                columns,
                rows,
                stride,
                row_major,
            } => Some(match row_major {
                true => (Self::Vector(number, columns), rows, stride),
                false => (Self::Vector(number, rows), columns, stride),
            }),
            Self::Array {
                ref element,
                len,
                stride,
            } => Some((Self::clone(element), len.unwrap_or(1), stride)),
            _ => None,
        }
    }

    /// Where its last number ends.
    pub fn end(&self) -> u32 {
        match (self, self.repeats()) {
            (Self::Struct(inner), _) => inner.end,
            (_, Some((element, len, stride))) => {
                (stride.saturating_mul(len.saturating_sub(1))).saturating_add(element.end())
            }
            _ => self.packed_bytes(),
        }
    }

    /// Its size with all the padding that may follow its last number.
    pub fn padded_bytes(&self) -> u32 {
        match (self, self.repeats()) {
            (_, Some((_, len, stride))) => stride.saturating_mul(len),
            (&Self::Vector(number, 3), _) => 4 * number.bytes(),
            (Self::Struct(inner), _) => {
                // Vectors of 64-bit numbers align to 32 bytes, and all else to 16 at most.
                let wide = inner.numbers.iter().any(|number| number.bytes() == 8);
                let alignment = if wide { 32 } else { 16 };
                (inner.end.checked_next_multiple_of(alignment)).unwrap_or(u32::MAX)
            }
            _ => self.end(),
        }
    }

    /// The size of its numbers, with no padding between them.
    pub fn packed_bytes(&self) -> u32 {
        match *self {
            Self::Number(number) => number.bytes(),
            Self::Address => 8,
            Self::Vector(number, len) => number.bytes().saturating_mul(len),
            Self::Struct(ref inner) => inner.packed_bytes,
            Self::Matrix { .. } | Self::Array { .. } => (self.repeats())
                .map_or(0, |(element, len, _)| {
                    element.packed_bytes().saturating_mul(len)
                }),
        }
    }

    /// Each type of number that it holds.
    pub fn numbers(&self) -> Vec<Number> {
        match self {
            Self::Number(number) | Self::Vector(number, _) | Self::Matrix { number, .. } => {
                vec![*number]
            }
            Self::Address => vec![Number::Uint(8), Number::Uint(4)],
            Self::Array { element, .. } => element.numbers(),
            Self::Struct(inner) => inner.numbers.clone(),
        }
    }

    /// The type of each of its numbers, in order. This is for types as small as push constants.
    pub fn each_number(&self) -> Vec<Number> {
        match (self, self.repeats()) {
            (Self::Struct(inner), _) => (inner.members.iter())
                .flat_map(|member| member.of.each_number())
                .collect(),
            (_, Some((element, len, _))) => element.each_number().repeat(len as usize),
            (&Self::Vector(number, len), _) => vec![number; len as usize],
            _ => self.numbers()[..1].to_vec(),
        }
    }

    /// What is inside any structs of one member, which is how GLSL and naga declare a buffer.
    pub fn unwrapped(&self) -> &Self {
        match self {
            Self::Struct(inner) if matches!(inner.members[..], [Member { offset: 0, .. }]) => {
                inner.members[0].of.unwrapped()
            }
            _ => self,
        }
    }

    /// Takes its numbers from the front of `packed`, and puts each where it belongs in `target`.
    pub fn spread(&self, packed: &mut &[u8], target: &mut [u8]) {
        if let Self::Struct(inner) = self {
            for member in &inner.members {
                (member.of).spread(packed, &mut target[member.offset as usize..]);
            }
        } else if let Some((element, len, stride)) = self.repeats() {
            for index in 0..len {
                element.spread(packed, &mut target[(index * stride) as usize..]);
            }
        } else {
            let (numbers, rest) = packed.split_at(self.packed_bytes() as usize);
            target[..numbers.len()].copy_from_slice(numbers);
            *packed = rest;
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(bytes) => write!(f, "f{}", bytes * 8),
            Self::Sint(bytes) => write!(f, "i{}", bytes * 8),
            Self::Uint(bytes) => write!(f, "u{}", bytes * 8),
            Self::Bf16 => f.write_str("bf16"),
            Self::Bool => f.write_str("bool"),
        }
    }
}

/// As WGSL spells it. A struct is shown with the numbers that it holds.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Address => f.write_str("an address"),
            Self::Vector(number, len) => write!(f, "vec{len}<{number}>"),
            Self::Matrix {
                number,
                columns,
                rows,
                ..
            } => write!(f, "mat{columns}x{rows}<{number}>"),
            Self::Array {
                element, len: None, ..
            } => write!(f, "array<{element}>"),
            Self::Array {
                element,
                len: Some(len),
                ..
            } => write!(f, "array<{element}, {len}>"),
            Self::Struct(inner) => {
                let numbers: Vec<_> = inner.numbers.iter().map(Number::to_string).collect();
                write!(f, "{} of {}", inner.name, numbers.join(" and "))
            }
        }
    }
}
