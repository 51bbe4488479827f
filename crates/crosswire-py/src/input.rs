//! What each run sets, and the counts and sizes that may be made of it.

use crosswire::bytemuck::pod_read_unaligned;
use crosswire::{Count, Persistent, Size, Slot, Value};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::args::{Arg, with_number, with_words};
use crate::error::invalid;
use crate::memory::Memory;

type Setter = dyn Fn(&[u8]) -> Value + Send + Sync;

/// Something that each run sets.
#[pyclass(frozen, module = "crosswire._native")]
pub struct Input(InputKind);

enum InputKind {
    Scalar(Arg, Option<Count>, Box<Setter>),
    Memory(Slot<Persistent<u8>>),
}

impl Input {
    pub fn param(
        graph: &mut crosswire::Graph,
        label: &str,
        dtype: &str,
        bytes: usize,
    ) -> PyResult<Self> {
        if dtype == "uint32" {
            return Ok(Self::count(graph.param(label)));
        }
        with_number!(dtype, T => Ok(Self::scalar(graph.param::<T>(label), None)),
            else with_words!(bytes, T => Self::scalar(graph.param::<T>(label), None)))
    }

    pub fn count(param: crosswire::Param<u32>) -> Self {
        Self::scalar(param, Some(param.into()))
    }

    pub fn memory(slot: Slot<Persistent<u8>>) -> Self {
        Self(InputKind::Memory(slot))
    }

    fn scalar<T: crosswire::Element>(param: crosswire::Param<T>, count: Option<Count>) -> Self {
        let set = Box::new(move |bytes: &[u8]| param.set(pod_read_unaligned(bytes)));
        Self(InputKind::Scalar(Arg::of(param), count, set))
    }

    /// Its value in one run, from a scalar's bytes or from a [`Memory`].
    pub fn set(&self, value: &Bound<'_, PyAny>) -> PyResult<Value> {
        Ok(match &self.0 {
            InputKind::Scalar(.., set) => set(value.cast::<PyBytes>()?.as_bytes()),
            InputKind::Memory(slot) => slot.set(&value.cast::<Memory>()?.get().0),
        })
    }
}

#[pymethods]
impl Input {
    fn arg(&self) -> PyResult<Arg> {
        match &self.0 {
            InputKind::Scalar(arg, ..) => Ok(arg.clone()),
            InputKind::Memory(_) => Err(invalid("memory is not passed by value")),
        }
    }
}

/// A number, or an [`Input`] of `uint32`.
pub fn count(count: &Bound<'_, PyAny>) -> PyResult<Count> {
    match count.cast::<Input>().map(|input| &input.get().0) {
        Ok(InputKind::Scalar(_, Some(count), _)) => Ok(*count),
        Ok(_) => Err(invalid("a count that each run sets must be a uint32")),
        Err(_) => Ok(count.extract::<u64>()?.into()),
    }
}

pub fn size(counts: &[Bound<'_, PyAny>]) -> PyResult<Size> {
    match counts.iter().map(count).collect::<PyResult<Vec<_>>>()?[..] {
        [x] => Ok(x.into()),
        [x, y] => Ok([x, y].into()),
        [x, y, z] => Ok([x, y, z].into()),
        _ => Err(invalid("a size has one, two or three dimensions")),
    }
}
