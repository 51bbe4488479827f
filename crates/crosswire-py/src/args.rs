//! A graph's buffers and images, and the arguments that are made of them and of values.

use crosswire::bytemuck::pod_read_unaligned;
use crosswire::{ByValue, Filter, Format, Sampler, Wrap};
use pyo3::prelude::*;

use crate::error::invalid;

/// Evaluates `$body` with `$T` as the number that a dtype names, or else `$other`.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr, else $other:expr) => {
        with_number!($dtype, $T, $body, $other; "uint8" u8, "uint16" u16, "uint32" u32, "uint64" u64,
            "int8" i8, "int16" i16, "int32" i32, "int64" i64, "float32" f32, "float64" f64,
            "float16" crosswire::f16, "bfloat16" crosswire::bf16)
    };
    ($dtype:expr, $T:ident, $body:expr, $other:expr; $($name:literal $number:ty),*) => {
        match $dtype {
            $($name => { type $T = $number; $body })*
            _ => $other,
        }
    };
}

/// Evaluates `$body` with `$T` as plain data of so many bytes.
macro_rules! with_words {
    ($bytes:expr, $T:ident => $body:expr) => {
        with_words!($bytes, $T, $body; 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24
            25 26 27 28 29 30 31 32)
    };
    ($bytes:expr, $T:ident, $body:expr; $($words:literal)*) => {
        match $bytes {
            $(bytes if bytes == 4 * $words => { type $T = [u32; $words]; Ok($body) })*
            bytes => Err(invalid(format!(
                "a vertex, or an array passed by value, has 4 to 128 bytes, a multiple of 4, not {bytes}"
            ))),
        }
    };
}
pub(crate) use {with_number, with_words};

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

fn sampler((filter, wrap): (String, String)) -> PyResult<Sampler> {
    let mut sampler = Sampler::NEAREST;
    sampler.filter = choose("filter", &filter, &[Filter::Nearest, Filter::Linear])?;
    let wraps = [Wrap::Clamp, Wrap::Repeat, Wrap::Mirror];
    Ok(sampler.wrap(choose("wrap", &wrap, &wraps)?))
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
    /// A number, or with any other `dtype` plain data.
    #[staticmethod]
    fn value(dtype: &str, bytes: &[u8]) -> PyResult<Self> {
        if dtype == "bool" {
            return Ok(Self::of(bytes != [0]));
        }
        with_number!(dtype, T => Ok(Self::of(pod_read_unaligned::<T>(bytes))),
            else with_words!(bytes.len(), T => Self::of(ByValue(pod_read_unaligned::<T>(bytes)))))
    }

    #[staticmethod]
    fn sampler(settings: (String, String)) -> PyResult<Self> {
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

    fn arg(&self, dtype: &str, mode: &str) -> Arg {
        fn access<T: crosswire::Element>(buffer: crosswire::Buffer<T>, mode: &str) -> Arg {
            match mode {
                "read" => Arg::of(buffer.read()),
                "write" => Arg::of(buffer.write()),
                _ => Arg::of(buffer.update()),
            }
        }
        with_number!(dtype, T => access(self.0.cast::<T>(), mode), else access(self.0, mode))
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
        width: u32,
        height: u32,
        layers: Option<u32>,
        depth: Option<u32>,
        levels: u32,
    ) -> PyResult<Self> {
        let format = choose("format", format, Format::ALL)?;
        let flat = crosswire::ImageDesc::new(format, width, height).levels(levels);
        Ok(Self(match (layers, depth) {
            (None, None) => flat,
            (Some(layers), None) => flat.layers(layers),
            (None, Some(depth)) => flat.depth(depth),
            _ => return Err(invalid("an image has layers or a depth, not both")),
        }))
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

    fn size(&self) -> [u32; 3] {
        self.0.size()
    }

    fn arg(&self, mode: &str, sampled: Option<(String, String)>) -> PyResult<Arg> {
        Ok(match (mode, sampled) {
            (_, Some(settings)) => Arg::of(self.0.sampled(sampler(settings)?)),
            ("read", _) => Arg::of(self.0.read()),
            ("write", _) => Arg::of(self.0.write()),
            _ => Arg::of(self.0.update()),
        })
    }
}
