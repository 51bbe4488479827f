//! `Debug` for the public types that hold drivers' objects or closures, which are not shown.

use std::fmt::{Debug, Formatter, Result};

use super::*;
use crate::ir::Element;

macro_rules! show {
    ($([$($generics:tt)*] $name:ident $(<$($argument:tt),*>)? { $($method:ident),* };)*) => {$(
        impl<$($generics)*> Debug for $name $(<$($argument),*>)? {
            fn fmt(&self, f: &mut Formatter<'_>) -> Result {
                f.debug_struct(stringify!($name))
                    $(.field(stringify!($method), &self.$method()))*
                    .finish_non_exhaustive()
            }
        }
    )*};
}

show! {
    [] BorrowedBuffer {};
    [] BorrowedImage { desc };
    [] CompiledKernel {};
    [] CompiledShader { workgroup_size };
    [] Context<'_> { run };
    [] CopyEnd {};
    [] Cuda<'_> { run };
    [] CudaImage<'_> { size };
    [T: Element] CudaView<'_, T> { ptr, len };
    [T: Element] CudaViewMut<'_, T> { ptr, len };
    [] DirectShader {};
    [] Draw {};
    [] GpuBuilder {};
    [] Graph { gpu };
    [] HostArg<'_> {};
    [] HostImage<'_> { size };
    [] HostImageMut<'_> { size };
    [] Kernel {};
    [] Opener {};
    [] Pass {};
    [T: Element] Persistent<T> { len };
    [] PersistentImage { desc };
    [T: Element] Pinned<T> { len };
    [T: Element] PinnedMut<T> { len };
    [] Program {};
    [R] RunFuture<R> {};
    [K] Step<'_, K> {};
    [I] Stream<'_, I> {};
    [] Survey { has_vulkan, has_cuda };
    [] Trace {};
    [] Value {};
    [] Vulkan<'_> { run };
    [] VulkanImage<'_> { size, levels };
    [T: Element] VulkanView<'_, T> { len };
    [] Window { frames_shown };
}
