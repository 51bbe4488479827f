//! What changes from run to run: scalars, host inputs and memory, and the values given to them.

use std::marker::PhantomData;
use std::sync::Arc;

use super::buffer::copy_handles;
use crate::device::Stored;
use crate::ir::{Bytes, DType, Element, InputId};
use crate::lane::InputValue;

/// Plain data that a step takes by value, such as a struct or an array.
#[derive(Clone, Copy, Debug)]
pub struct ByValue<T>(pub T);

/// A scalar that each run sets. Steps take it like a number, and a `Param<u32>` as a size too.
#[derive(Debug)]
pub struct Param<T>(pub(crate) InputId, pub(crate) PhantomData<fn() -> T>);

/// A [`Param`] whose type is known only at run time. Closures get its bytes.
#[derive(Clone, Copy, Debug)]
pub struct DynParam(pub(crate) InputId, pub(crate) DType);

/// A value of any type that each run sets, and closures get with [`Context::input`](crate::Context::input).
#[derive(Debug)]
pub struct Input<V>(pub(crate) InputId, pub(crate) PhantomData<fn() -> V>);

/// The place of a buffer or image whose memory each run names.
#[derive(Debug)]
pub struct Slot<M>(pub(crate) InputId, pub(crate) PhantomData<fn() -> M>);

copy_handles!(Param, Input, Slot);

/// Something that one run is given: see [`Inputs`].
#[derive(Clone)]
pub struct Value(pub(crate) RunSetting);

#[derive(Clone)]
pub(crate) enum RunSetting {
    Input(InputId, InputValue),
    /// Work on this `CUstream` that the run must follow.
    AfterStream(usize),
    /// A `VkSemaphore` and its value, that the run must follow.
    AfterSemaphore(u64, u64),
}

impl<T: Element> Param<T> {
    /// This scalar's value for one run.
    pub fn set(self, value: T) -> Value {
        let bytes = Bytes::from_slice(bytemuck::bytes_of(&value));
        Value(RunSetting::Input(self.0, InputValue::Scalar(bytes)))
    }
}

impl DynParam {
    /// This scalar's value for one run. `submit` refuses bytes that are not of its type's size.
    pub fn set(self, bytes: &[u8]) -> Value {
        Value(RunSetting::Input(
            self.0,
            InputValue::Scalar(Bytes::from_slice(bytes)),
        ))
    }

    /// The same parameter with its type known, if that is `T`.
    #[doc(hidden)]
    pub fn typed<T: Element>(self) -> Option<Param<T>> {
        (self.1 == DType::of::<T>()).then_some(Param(self.0, PhantomData))
    }
}

impl<T: Element> From<Param<T>> for DynParam {
    fn from(param: Param<T>) -> Self {
        Self(param.0, DType::of::<T>())
    }
}

impl<V: Send + Sync + 'static> Input<V> {
    /// This input's value for one run. It is dropped on a worker thread when the run has finished.
    pub fn set(self, value: V) -> Value {
        Value(RunSetting::Input(self.0, InputValue::Any(Arc::new(value))))
    }
}

impl<M> Slot<M> {
    pub(crate) fn bind(self, memory: &Arc<Stored>) -> Value {
        Value(RunSetting::Input(
            self.0,
            InputValue::Memory(memory.clone()),
        ))
    }
}

impl Value {
    /// Makes the run's GPU work follow what has been enqueued on a `CUstream` when it is submitted.
    ///
    /// # Safety
    ///
    /// The stream is alive at `submit`, and belongs to this [`Gpu`](crate::Gpu)'s CUDA context.
    pub unsafe fn after_stream(stream: *mut std::ffi::c_void) -> Self {
        Self(RunSetting::AfterStream(stream as usize))
    }

    /// Makes the run's GPU work wait for a `VkSemaphore`: a timeline at `value`, or a binary one.
    ///
    /// This is the edge of the guarantee: a signal that never comes stops the whole `Gpu`.
    ///
    /// # Safety
    ///
    /// The semaphore belongs to this `Gpu`'s device and outlives the run, and its signal has
    /// already been submitted, as have all that the signal depends on.
    pub unsafe fn after_semaphore(semaphore: u64, value: u64) -> Self {
        Self(RunSetting::AfterSemaphore(semaphore, value))
    }
}

/// All that one run is given: `()`, a [`Value`], or a tuple, array, `Vec` or `Option` of these.
pub trait Inputs {
    /// Appends the values.
    fn collect_into(self, values: &mut Vec<Value>);
}

impl Inputs for Value {
    fn collect_into(self, values: &mut Vec<Value>) {
        values.push(self);
    }
}

macro_rules! collections {
    ($([$($generics:tt)*] $collection:ty),*) => {$(
        impl<I: Inputs, $($generics)*> Inputs for $collection {
            fn collect_into(self, values: &mut Vec<Value>) {
                self.into_iter().for_each(|inputs| inputs.collect_into(values));
            }
        }
    )*};
}
collections!([] Vec<I>, [] Option<I>, [const N: usize] [I; N]);

macro_rules! tuple {
    ($($name:ident)*) => {
        impl<$($name: Inputs),*> Inputs for ($($name,)*) {
            #[allow(non_snake_case, unused_variables)]
            fn collect_into(self, values: &mut Vec<Value>) {
                let ($($name,)*) = self;
                $($name.collect_into(values);)*
            }
        }
    };
}
crate::api::macros::for_tuples!(tuple);
