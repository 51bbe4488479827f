//! DLPack capsules, in both the plain form and that of version 1.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};
use std::slice;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::fork::refuse_if_forked;
use crate::interpreter::release;

const READ_ONLY: u64 = 1;

/// `DLTensor`, with its small structs spelled out.
#[repr(C)]
struct Tensor {
    data: u64,
    device: [i32; 2],
    dimensions: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    offset: u64,
}

/// `DLManagedTensor`.
#[repr(C)]
struct Plain {
    tensor: Tensor,
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Self),
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Self),
    flags: u64,
    tensor: Tensor,
}

trait Managed {
    /// A consumer renames the capsule when it takes the tensor over.
    const NAME: &CStr;
}

impl Managed for Plain {
    const NAME: &CStr = c"dltensor";
}

impl Managed for Versioned {
    const NAME: &CStr = c"dltensor_versioned";
}

/// A managed tensor, followed by what it points to and what keeps its memory valid.
#[repr(C)]
struct Export<M> {
    managed: M,
    layout: [Vec<i64>; 2],
    owner: Py<PyAny>,
}

unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: it is the first field of an `Export` that `export` boxed, and is deleted once.
    release(unsafe { Box::from_raw(managed.cast::<Export<M>>()) }.owner);
}

unsafe extern "C" fn delete_unless_taken<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the capsule, which owns its tensor for as long as it has this name.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) == 1 {
            delete(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast::<M>());
        }
    }
}

fn export<M: Managed>(
    managed: M,
    layout: [Vec<i64>; 2],
    owner: Bound<'_, PyAny>,
) -> PyResult<Bound<'_, PyCapsule>> {
    let py = owner.py();
    let export = Box::leak(Box::new(Export {
        managed,
        layout,
        owner: owner.unbind(),
    }));
    let (pointer, destructor) = (NonNull::from(export).cast(), delete_unless_taken::<M>);
    // SAFETY: the pointer is to what the name promises, and the destructor suits both.
    unsafe { PyCapsule::new_with_pointer_and_destructor(py, pointer, M::NAME, Some(destructor)) }
}

/// A capsule for contiguous memory that lives as long as `owner`. `dtype` is DLPack's code and bits.
#[pyfunction]
pub fn make_capsule(
    owner: Bound<'_, PyAny>,
    data: u64,
    shape: Vec<i64>,
    dtype: (u8, u8),
    device: (i32, i32),
    versioned: bool,
    read_only: bool,
) -> PyResult<Bound<'_, PyCapsule>> {
    refuse_if_forked()?;
    let mut strides = vec![1_i64; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis].max(1));
    }
    let tensor = Tensor {
        data,
        device: device.into(),
        dimensions: shape.len() as i32,
        code: dtype.0,
        bits: dtype.1,
        lanes: 1,
        shape: shape.as_ptr(),
        strides: strides.as_ptr(),
        offset: 0,
    };
    let (layout, context) = ([shape, strides], ptr::null_mut());
    if versioned {
        let managed = Versioned {
            version: [1, 0],
            context,
            deleter: delete,
            flags: if read_only { READ_ONLY } else { 0 },
            tensor,
        };
        return export(managed, layout, owner);
    }
    let managed = Plain {
        tensor,
        context,
        deleter: delete,
    };
    export(managed, layout, owner)
}

/// The address, shape, code and bits of a plain capsule's tensor, and whether it is contiguous.
/// The capsule goes on owning it.
#[pyfunction]
pub fn describe_capsule(
    capsule: &Bound<'_, PyCapsule>,
) -> PyResult<(u64, Vec<i64>, u8, u32, bool)> {
    let pointer = capsule.pointer_checked(Some(Plain::NAME))?;
    // SAFETY: a capsule of this name holds a `DLManagedTensor`, which starts with its tensor.
    let tensor = unsafe { pointer.cast::<Tensor>().as_ref() };
    let axes = |first: *const i64| match first.is_null() {
        true => &[][..],
        // SAFETY: the shape and the strides have an entry for each dimension.
        false => unsafe { slice::from_raw_parts(first, tensor.dimensions as usize) },
    };
    let (shape, mut dense) = (axes(tensor.shape), 1_i64);
    let contiguous = shape
        .iter()
        .zip(axes(tensor.strides))
        .rev()
        .all(|(&len, &stride)| {
            let fits = len == 1 || stride == dense;
            dense = dense.saturating_mul(len);
            fits
        });
    let bits = u32::from(tensor.bits) * u32::from(tensor.lanes);
    let data = tensor.data + tensor.offset;
    Ok((data, shape.to_vec(), tensor.code, bits, contiguous))
}
