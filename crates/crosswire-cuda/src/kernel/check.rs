//! Checks a launch's arguments against a kernel's signature.

use std::fmt;

use crate::{ParamType, ScalarType, Signature, ValueType};

/// The type of a value, or of a buffer's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Element {
    /// A number.
    Scalar(ScalarType),
    /// A struct or an array, which is checked by size alone.
    Opaque {
        /// Its size in bytes.
        size: usize,
    },
}

impl Element {
    /// Its size in bytes.
    pub fn size(self) -> usize {
        match self {
            Element::Scalar(scalar) => scalar.size(),
            Element::Opaque { size } => size,
        }
    }

    fn fits(self, wanted: ValueType) -> bool {
        match (self, wanted) {
            (Element::Scalar(given), ValueType::Scalar(wanted)) => {
                given == wanted || (given, wanted) == (ScalarType::U8, ScalarType::Bool)
            }
            (Element::Scalar(given), ValueType::Vector(wanted, count)) => {
                given == wanted && count == 1
            }
            (Element::Scalar(given), ValueType::Integer(_)) if given.is_float() => false,
            _ => self.size() == wanted.size(),
        }
    }

    fn fits_buffer_of(self, wanted: ValueType) -> bool {
        match (self, wanted) {
            (Element::Scalar(ScalarType::U8), _) => true,
            (Element::Scalar(given), ValueType::Vector(wanted, _)) => given == wanted,
            _ => self.fits(wanted),
        }
    }
}

impl From<ScalarType> for Element {
    fn from(scalar: ScalarType) -> Self {
        Element::Scalar(scalar)
    }
}

/// What is passed for one parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ArgKind {
    /// A buffer's address. A buffer of `u8` suits a pointer to anything.
    Buffer {
        /// The type of its elements.
        element: Element,
        /// Whether the launch may write it.
        writable: bool,
    },
    /// A value.
    Scalar(Element),
    /// A surface object.
    Surface,
    /// A texture object.
    Texture,
}

/// Why a kernel cannot take some arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    wanted: String,
    given: String,
    help: String,
    argument: Option<(usize, ArgKind)>,
}

impl Mismatch {
    /// Which argument is wrong, counting from 0. `None` if their number is.
    pub fn index(&self) -> Option<usize> {
        self.argument.map(|(index, _)| index)
    }

    /// Makes the message name the offending buffer or image by the user's label.
    pub fn labelled(mut self, label: &str) -> Self {
        if let Some((_, argument)) = self.argument {
            self.given = describe(argument, Some(label));
        }
        self
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}, but {} given\nhelp: {}",
            self.wanted, self.given, self.help
        )
    }
}

impl std::error::Error for Mismatch {}

fn one(scalar: ScalarType) -> String {
    let name = scalar.to_string();
    format!(
        "{} {name}",
        if name.starts_with(['f', 'i']) {
            "an"
        } else {
            "a"
        }
    )
}

fn describe(argument: ArgKind, label: Option<&str>) -> String {
    let named = |noun: &str| label.map_or(format!("a {noun}"), |label| format!("{noun} {label:?}"));
    let text = match argument {
        ArgKind::Buffer { element, writable } => {
            let buffer = named(if writable {
                "buffer"
            } else {
                "read-only buffer"
            });
            match element {
                Element::Scalar(scalar) => format!("{buffer} of {scalar}"),
                Element::Opaque { size } => format!("{buffer} of {size}-byte elements"),
            }
        }
        ArgKind::Scalar(Element::Scalar(scalar)) => one(scalar),
        ArgKind::Scalar(Element::Opaque { size }) => format!("a value of {size} bytes"),
        ArgKind::Surface => named("surface"),
        ArgKind::Texture => named("texture"),
    };
    text + " was"
}

fn value_advice(wanted: ValueType) -> String {
    match wanted {
        ValueType::Scalar(scalar) => one(scalar),
        ValueType::Vector(scalar, count) => format!("a [{scalar}; {count}]"),
        ValueType::Integer(size) => format!("an integer of {} bits", size * 8),
        other => format!("a value of {} bytes", other.size()),
    }
}

fn buffer_advice(wanted: Option<ValueType>) -> String {
    match wanted {
        None => "pass a buffer".into(),
        Some(ValueType::Scalar(scalar) | ValueType::Vector(scalar, _)) => {
            format!("pass a buffer of {scalar}")
        }
        Some(ValueType::Integer(size)) => format!("pass a buffer of {}-bit integers", size * 8),
        Some(other) => format!("pass a buffer of {}-byte elements", other.size()),
    }
}

/// What to do instead, if `given` does not suit `wanted`.
fn advice(wanted: ParamType, given: ArgKind) -> Option<String> {
    Some(match (wanted, given) {
        (ParamType::Pointer { to, mutable }, ArgKind::Buffer { element, writable }) => {
            if !to.is_none_or(|to| element.fits_buffer_of(to)) {
                buffer_advice(to)
            } else if mutable && !writable {
                "declare that the step writes or updates it, or make the pointer `const`".into()
            } else {
                return None;
            }
        }
        (ParamType::Pointer { to, .. }, _) => buffer_advice(to),
        (ParamType::Value(value) | ParamType::Word(value), ArgKind::Scalar(element))
            if element.fits(value) =>
        {
            return None;
        }
        (ParamType::Word(value), ArgKind::Scalar(_)) => {
            format!(
                "pass {}, or a buffer if it is a pointer",
                value_advice(value)
            )
        }
        (ParamType::Word(_), _)
        | (ParamType::Surface, ArgKind::Surface)
        | (ParamType::Texture, ArgKind::Texture) => return None,
        // Surfaces and textures are 64-bit integers, under a name that a typedef or macro may hide.
        (
            ParamType::Value(ValueType::Scalar(ScalarType::U64)),
            ArgKind::Surface | ArgKind::Texture,
        ) => {
            return None;
        }
        (ParamType::Value(value @ ValueType::Scalar(_)), ArgKind::Buffer { .. }) => {
            format!("pass the number itself, as {}", value_advice(value))
        }
        (ParamType::Value(value), _) => format!("pass {}", value_advice(value)),
        (ParamType::Surface, _) => "pass an image as a surface".into(),
        (ParamType::Texture, _) => "pass an image as a texture".into(),
    })
}

impl Signature {
    /// Checks the number and types of a launch's arguments, and that a read-only buffer goes to a
    /// `const` pointer. What the code does not reveal is accepted.
    pub fn check(&self, arguments: &[ArgKind]) -> Result<(), Mismatch> {
        let (name, wanted, given) = (&self.name, self.parameters.len(), arguments.len());
        if wanted != given {
            let list: Vec<_> = self
                .parameters
                .iter()
                .map(|p| p.declaration.as_str())
                .collect();
            let first = match list.get(given) {
                Some(missing) => format!("argument {}, `{missing}`, is missing", given + 1),
                None => format!("argument {} has no parameter", wanted + 1),
            };
            let plural = if wanted == 1 { "" } else { "s" };
            return Err(Mismatch {
                wanted: format!("kernel `{name}` takes {wanted} argument{plural}"),
                given: format!("{given} {}", if given == 1 { "was" } else { "were" }),
                help: format!("{first}; the kernel takes ({})", list.join(", ")),
                argument: None,
            });
        }
        for (index, (parameter, &argument)) in self.parameters.iter().zip(arguments).enumerate() {
            let declaration = &parameter.declaration;
            let is_size = declaration.split([' ', ':']).any(|word| word == "size_t");
            let help = match (parameter.ty, argument) {
                (ParamType::Value(value), ArgKind::Surface | ArgKind::Texture) if is_size => {
                    Some(format!("pass {}", value_advice(value)))
                }
                (ty, _) => advice(ty, argument),
            };
            if let Some(help) = help {
                return Err(Mismatch {
                    wanted: format!(
                        "argument {} of kernel `{name}` is `{declaration}`",
                        index + 1
                    ),
                    given: describe(argument, None),
                    help,
                    argument: Some((index, argument)),
                });
            }
        }
        Ok(())
    }
}
