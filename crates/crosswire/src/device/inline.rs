//! Whether a kernel may be recorded into a Vulkan command buffer, and loading it there.

use std::sync::Arc;

use crosswire_cuda::{Inlinable, Module, Params};
use crosswire_vulkan::{InlineKernel, Placement, Queue};

use super::{Device, LoadedKernel, once};
use crate::error::{Error, Lift, Result, ensure};

impl LoadedKernel {
    /// Whether a launch with so much dynamic shared memory may be inlined, or why not. Past what
    /// this allows, a launch can hang the GPU.
    pub fn check_inlining(&self, device: &Device, shared_bytes: u32) -> Result<(), String> {
        let check = || {
            let (Some(function), Some(signature)) = (&self.function, &self.signature) else {
                return Err("there is no CUDA, so its twin runs".into());
            };
            if !device.vulkan().can_inline() {
                return Err(
                    "the Vulkan device lacks VK_NVX_binary_import, or was opened without it".into(),
                );
            }
            Inlinable::check(
                function.module().cubin(),
                signature,
                Some(function.attributes()),
            )
        };
        let inlinable = self.inlinable.get_or_init(check).clone()?;
        inlinable.check_dynamic_shared(shared_bytes)
    }

    /// The kernel as Vulkan has loaded it. It has passed [`LoadedKernel::check_inlining`].
    pub fn inlined(&self, device: &Device) -> Result<Arc<InlineKernel>> {
        let load = || {
            once(&device.cuda().inlining, || probe(device)).map_err(|error| {
                let message = format!("a trial of inlining failed on this driver ({error})");
                Error::new(error.kind(), message)
            })?;
            let function = self.function.as_ref().expect("it was checked to be loaded");
            let (cubin, name) = (
                function.module().cubin(),
                &function.signature().lowered_name,
            );
            // SAFETY: CUDA has loaded this cubin.
            unsafe { InlineKernel::new(device.vulkan(), cubin.into(), name) }
                .map(Arc::new)
                .lift()
        };
        once(&self.inlined, load)
    }
}

/// Runs a harmless kernel inside Vulkan, and checks what it wrote.
fn probe(device: &Device) -> Result<()> {
    const WORD: u32 = 0x5eed_c0de;
    // SAFETY: this is PTX.
    let module =
        unsafe { Module::load(&device.cuda().context, include_bytes!("probe.ptx")) }.lift()?;
    // SAFETY: CUDA has just loaded this cubin.
    let kernel =
        unsafe { InlineKernel::new(device.vulkan(), module.cubin().into(), "probe") }.lift()?;
    let word = device.allocate_zeroed(4, Placement::Host)?;
    let mut params = Params::new();
    params.push(word.address.vulkan).push(WORD);
    // SAFETY: the kernel writes four bytes at the address, and both are leaked if it may still run.
    let ran = unsafe {
        device
            .vulkan()
            .run_now(Queue::Main, device.timeout, |recorder| {
                recorder.launch(&kernel, [1; 3], [1; 3], 0, params.as_ptr(), params.len());
                recorder.barrier_to_host();
            })
    };
    if ran.is_err() {
        std::mem::forget((kernel, word));
        return ran.lift();
    }
    // SAFETY: the four bytes are mapped, and the kernel has finished.
    let found = unsafe { (*word.address.host_slice::<u32>())[0] };
    ensure!(found == WORD, "the kernel wrote {found:#x}, not {WORD:#x}");
    Ok(())
}
