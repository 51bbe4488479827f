//! The arguments of a kernel that a closure launches itself.

use crosswire_cuda::{ArgKind, Params};
use half::{bf16, f16};

use super::cuda::{CudaImage, CudaView, CudaViewMut};
use crate::element::{Element, ElementType};
use crate::error::Result;
use crate::graph::args::{ByValue, for_numbers, for_tuples};

/// What [`Cuda::launch`](crate::Cuda::launch) takes: views or references to them, numbers,
/// [`ByValue`], and tuples of these.
pub trait CudaArgs {
    #[doc(hidden)]
    fn pack(&self, packed: &mut Packed) -> Result<()>;
}

#[derive(Debug, Default)]
pub struct Packed {
    pub(super) kinds: Vec<ArgKind>,
    pub(super) params: Params,
}

macro_rules! arg {
    ([$($generics:tt)*] $arg:ty, |$this:ident| $kind:expr, $value:expr) => {
        impl<$($generics)*> CudaArgs for $arg {
            fn pack(&self, packed: &mut Packed) -> Result<()> {
                let $this = self;
                packed.kinds.push($kind);
                packed.params.push($value);
                Ok(())
            }
        }
    };
}

fn buffer<T: Element>(writable: bool) -> ArgKind {
    ArgKind::Buffer {
        element: ElementType::of::<T>().for_cuda(),
        writable,
    }
}

fn scalar<T: Element>() -> ArgKind {
    ArgKind::Scalar(ElementType::of::<T>().for_cuda())
}

arg!([T: Element] CudaView<'_, T>, |view| buffer::<T>(false), view.ptr());
arg!([T: Element] CudaViewMut<'_, T>, |view| buffer::<T>(true), view.ptr());
arg!([] CudaImage<'_>, |image| image.sampler.map_or(ArgKind::Surface, |_| ArgKind::Texture), image.handle()?);
arg!([T: Element] ByValue<T>, |value| scalar::<T>(), value.0);
arg!([] bool, |value| ArgKind::Scalar(ElementType::Bool.for_cuda()), *value);

macro_rules! number {
    ($number:ty) => {
        arg!([] $number, |value| scalar::<$number>(), *value);
    };
}
for_numbers!(number);

impl<A: CudaArgs> CudaArgs for &A {
    fn pack(&self, packed: &mut Packed) -> Result<()> {
        A::pack(self, packed)
    }
}

impl<A: CudaArgs> CudaArgs for &mut A {
    fn pack(&self, packed: &mut Packed) -> Result<()> {
        A::pack(self, packed)
    }
}

macro_rules! tuple {
    ($($name:ident)*) => {
        impl<$($name: CudaArgs),*> CudaArgs for ($($name,)*) {
            #[allow(non_snake_case, unused_variables)]
            fn pack(&self, packed: &mut Packed) -> Result<()> {
                let ($($name,)*) = self;
                $($name.pack(packed)?;)*
                Ok(())
            }
        }
    };
}
for_tuples!(tuple);
