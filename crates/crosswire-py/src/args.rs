//! A graph's buffers and images, and the arguments that are made of them and of values.

use crosswire::{Compare, DType, Filter, Format, Sampler, Wrap};
use pyo3::prelude::*;

use crate::error::{Raise, invalid};

/// The most bytes in a value or a vertex. No kernel's parameters are larger.
const MOST_ELEMENT_BYTES: u64 = 1 << 15;

/// Each type of number, with its name in Python.
const NUMBERS: [(&str, DType); 13] = [
    ("uint8", DType::U8),
    ("uint16", DType::U16),
    ("uint32", DType::U32),
    ("uint64", DType::U64),
    ("int8", DType::I8),
    ("int16", DType::I16),
    ("int32", DType::I32),
    ("int64", DType::I64),
    ("float16", DType::F16),
    ("bfloat16", DType::BF16),
    ("float32", DType::F32),
    ("float64", DType::F64),
    ("bool", DType::BOOL),
];

/// The name in Python of a type of number.
pub fn number_name(number: DType) -> &'static str {
    let named = NUMBERS.iter().find(|(_, known)| *known == number);
    named.expect("the type is a number's").0
}

/// An element's type, from a dtype and a shape. Any dtype that is not a number's stands for a byte
/// of a struct.
#[derive(FromPyObject)]
pub struct Element(String, Vec<u64>);

impl Element {
    pub fn resolve(&self) -> PyResult<DType> {
        let Self(dtype, shape) = self;
        let named = NUMBERS.iter().find(|(name, _)| name == dtype);
        let number = named.map_or(DType::opaque(1), |&(_, number)| number);
        let Some(&row) = shape.last() else {
            return Ok(number);
        };
        let len = shape.iter().copied().fold(1, u64::saturating_mul);
        match len.saturating_mul(number.bytes().into()) {
            1..=MOST_ELEMENT_BYTES => Ok(number.array(len as u32, row as u32)),
            bytes => Err(invalid(format!(
                "a vertex, or an array passed by value, has 1 to {MOST_ELEMENT_BYTES} bytes, not {bytes}"
            ))),
        }
    }
}

/// The choice among `all` whose name in Rust is `name`, case and underscores aside.
pub fn choose<T: Copy + std::fmt::Debug>(what: &str, name: &str, all: &[T]) -> PyResult<T> {
    let spell = |choice: &T| format!("{choice:?}").to_lowercase();
    let wanted = name.replace('_', "").to_lowercase();
    let found = all.iter().copied().find(|choice| spell(choice) == wanted);
    found.ok_or_else(|| {
        let names: Vec<_> = all.iter().map(spell).collect();
        invalid(format!(
            "there is no {what} {name:?}\nhelp: choose among {}",
            names.join(", ")
        ))
    })
}

pub fn comparison(name: &str) -> PyResult<Compare> {
    use Compare::{Always, Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
    let all = [Less, LessOrEqual, Equal, GreaterOrEqual, Greater, Always];
    choose("comparison", name, &all)
}

/// The `Sampler` of `_resources.py`.
#[derive(FromPyObject)]
struct Sampling {
    filter: String,
    wrap: String,
    compare: Option<String>,
    anisotropy: u8,
}

fn sampler(given: Sampling) -> PyResult<Sampler> {
    let mut sampler = Sampler::NEAREST.anisotropy(given.anisotropy);
    sampler.filter = choose("filter", &given.filter, &[Filter::Nearest, Filter::Linear])?;
    sampler.compare = given.compare.as_deref().map(comparison).transpose()?;
    let wraps = [Wrap::Clamp, Wrap::Repeat, Wrap::Mirror];
    Ok(sampler.wrap(choose("wrap", &given.wrap, &wraps)?))
}

/// An argument of a shader or kernel.
#[pyclass(frozen, from_py_object, module = "crosswire._native")]
#[derive(Clone)]
pub struct Arg(pub crosswire::Arg);

impl Arg {
    pub fn of(args: impl crosswire::Args) -> Self {
        Self(crosswire::Arg::new(args))
    }
}

#[pymethods]
impl Arg {
    #[staticmethod]
    fn value(element: Element, bytes: &[u8]) -> PyResult<Self> {
        crosswire::Arg::value(element.resolve()?, bytes)
            .map(Self)
            .raise()
    }

    #[staticmethod]
    fn sampler(settings: Sampling) -> PyResult<Self> {
        sampler(settings).map(Self::of)
    }

    #[staticmethod]
    fn null() -> Self {
        Self::of(None::<u8>)
    }
}

/// Bytes of a graph's buffer.
#[pyclass(frozen, from_py_object, module = "crosswire._native")]
#[derive(Clone, Copy)]
pub struct Buffer(pub crosswire::Buffer<u8>);

#[pymethods]
impl Buffer {
    fn slice(&self, start: usize, end: usize) -> Self {
        Self(self.0.slice(start..end))
    }

    fn arg(&self, element: Element, mode: &str) -> PyResult<Arg> {
        let Arg(bytes) = match mode {
            "read" => Arg::of(self.0.read()),
            "write" => Arg::of(self.0.write()),
            _ => Arg::of(self.0.update()),
        };
        Ok(Arg(bytes.holding(element.resolve()?)))
    }
}

/// An image's format and size.
#[pyclass(frozen, module = "crosswire._native")]
pub struct ImageDesc(pub crosswire::ImageDesc);

#[pymethods]
impl ImageDesc {
    #[new]
    fn new(
        format: &str,
        size: (u32, u32),
        layers: Option<u32>,
        depth: Option<u32>,
        levels: u32,
        samples: u32,
        cube: bool,
    ) -> PyResult<Self> {
        let format = choose("format", format, Format::ALL)?;
        let flat = crosswire::ImageDesc::new(format, size.0, size.1).levels(levels);
        let flat = if cube { flat.cube() } else { flat }.samples(samples);
        Ok(Self(match (layers, depth) {
            (None, None) => flat,
            (Some(layers), None) => flat.layers(layers),
            (None, Some(depth)) => flat.depth(depth),
            _ => return Err(invalid("an image has layers or a depth, not both")),
        }))
    }

    fn size(&self) -> [u32; 3] {
        self.0.size()
    }

    /// The format's name, its channels, and the bits in each.
    fn texel(&self) -> (String, u32, u32) {
        let format = self.0.format();
        let name = format!("{format:?}").to_lowercase();
        (name, format.channels(), format.bits())
    }
}

/// A graph's image, or one level of it.
#[pyclass(frozen, from_py_object, module = "crosswire._native")]
#[derive(Clone, Copy)]
pub struct Image(pub crosswire::Image);

#[pymethods]
impl Image {
    fn level(&self, level: u32) -> Self {
        Self(self.0.level(level))
    }

    fn texels(&self) -> Buffer {
        Buffer(self.0.texels())
    }

    fn arg(&self, mode: &str, sampled: Option<Sampling>) -> PyResult<Arg> {
        Ok(match (mode, sampled) {
            (_, Some(settings)) => Arg::of(self.0.sampled(sampler(settings)?)),
            ("read", _) => Arg::of(self.0.read()),
            ("write", _) => Arg::of(self.0.write()),
            _ => Arg::of(self.0.update()),
        })
    }
}
