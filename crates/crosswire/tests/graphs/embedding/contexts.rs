//! Other libraries' CUDA contexts, made before ours. Each test has a process of its own.

use std::ffi::c_void;
use std::process::Command;

use crosswire::{Gpu, Persistent, StepResult};
use cudarc::driver::{CudaContext, result, sys};

use super::pointers::wrap_slice;
use crate::common::{Programs, crossing, refused, stirred};
use crate::images::surfaces::{Steps, TEXELS, Work, words};

/// Runs `test` in a new process, where nothing has started CUDA yet.
fn alone(test: fn() -> StepResult) -> StepResult {
    const MARK: &str = "CROSSWIRE_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let thread = std::thread::current();
    let mut child = Command::new(std::env::current_exe()?);
    child.args(["--ignored", "--exact", thread.name().unwrap_or_default()]);
    let output = child.env(MARK, "1").output()?;
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && log.contains("1 passed"), "{log}");
    Ok(())
}

fn current() -> *mut c_void {
    result::ctx::get_current()
        .unwrap()
        .map_or(std::ptr::null_mut(), |context| context.cast())
}

/// Has a kernel fold the application's ramp from 1 into a ramp that passed through an image.
fn check_in_a_graph(gpu: &Gpu, theirs: &Persistent<u32>) -> StepResult {
    let mut graph = gpu.graph();
    let (image, x) = (
        graph.image("image", words()),
        graph.buffer::<u32>("x", TEXELS),
    );
    Steps::new(gpu)?.kernel(&mut graph, Work::Ramp, image, 2u32);
    graph.copy("pack", image, x);
    let y = graph.import(theirs);
    Programs::new(gpu)?.fold_in_kernel(&mut graph, y, x);
    let result = graph.output(x);
    let mut expected = stirred(TEXELS, 2, []);
    crate::common::fold(&ramp(), &mut expected);
    assert_eq!(
        graph.compile_with(crossing())?.submit(())?.read(result)?,
        expected
    );
    Ok(())
}

fn ramp() -> Vec<u32> {
    stirred(TEXELS, 1, [])
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn cudarc_holds_the_primary_context_first() -> StepResult {
    alone(|| {
        let context = CudaContext::new(0)?;
        let stream = context.default_stream();
        let (theirs, spare) = (stream.clone_htod(&ramp())?, stream.clone_htod(&ramp())?);
        let gpu = Gpu::builder().device(0).open()?;
        assert_eq!(gpu.raw_cuda_context(), Some(context.cu_ctx().cast()));
        check_in_a_graph(&gpu, &wrap_slice(&gpu, theirs)?)?;
        drop(gpu);
        assert_eq!(current(), context.cu_ctx().cast());
        assert_eq!(stream.clone_dtoh(&spare)?, ramp());
        Ok(())
    })
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_cuda_runtime_holds_the_primary_context_first() -> StepResult {
    type Malloc = unsafe extern "C" fn(*mut u64, usize) -> i32;
    type Memcpy = unsafe extern "C" fn(u64, u64, usize, i32) -> i32;
    type Synchronize = unsafe extern "C" fn() -> i32;
    const EITHER_WAY: i32 = 4;
    alone(|| {
        // SAFETY: it is NVIDIA's.
        let runtime = unsafe { crosswire::cuda::find_library("cudart") }?;
        let (mut pointer, mut words, bytes) = (0, ramp(), TEXELS * 4);
        let host = words.as_mut_ptr().expose_provenance() as u64;
        // SAFETY: the signatures are the runtime's, and the memory is never freed.
        unsafe {
            let memcpy = runtime.function::<Memcpy>("cudaMemcpy")?;
            assert_eq!(
                runtime.function::<Malloc>("cudaMalloc")?(&mut pointer, bytes),
                0
            );
            assert_eq!(memcpy(pointer, host, bytes, EITHER_WAY), 0);
            assert_eq!(
                runtime.function::<Synchronize>("cudaDeviceSynchronize")?(),
                0
            );
            let (theirs, gpu) = (current(), Gpu::builder().device(0).open()?);
            assert_eq!(gpu.raw_cuda_context(), Some(theirs));
            check_in_a_graph(&gpu, &gpu.wrap_device_ptr("theirs", pointer, TEXELS, ())?)?;
            refused(
                gpu.wrap_device_ptr::<u32>("long", pointer, 1 << 30, ()),
                &["allocation ends"],
            );
            drop(gpu);
            assert_eq!(current(), theirs);
            words.fill(0);
            assert_eq!(
                memcpy(
                    words.as_mut_ptr().expose_provenance() as u64,
                    pointer,
                    bytes,
                    EITHER_WAY
                ),
                0
            );
        }
        assert_eq!(words, ramp());
        Ok(())
    })
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn another_context_stays_current_and_can_be_given() -> StepResult {
    alone(|| {
        let context = CudaContext::new_non_primary(0, sys::CUctx_flags::CU_CTX_SCHED_AUTO as u32)?;
        let raw = context.cu_ctx().cast();
        // SAFETY: the memory has the ramp's size and is never freed, and the context outlives both `Gpu`s.
        unsafe {
            let pointer = result::malloc_sync(TEXELS * 4)?;
            result::memcpy_htod_sync(pointer, &ramp())?;
            context.synchronize()?;

            let gpu = Gpu::builder().device(0).open()?;
            refused(
                gpu.wrap_device_ptr::<u32>("theirs", pointer, TEXELS, ()),
                &["contexts differ"],
            );
            check_in_a_graph(&gpu, &gpu.persistent_from("ours", &ramp())?)?;
            drop(gpu);
            assert_eq!(current(), raw);

            let gpu = Gpu::builder().cuda_context(raw).open()?;
            assert_eq!(gpu.raw_cuda_context(), Some(raw));
            check_in_a_graph(&gpu, &gpu.wrap_device_ptr("theirs", pointer, TEXELS, ())?)?;
            drop(gpu);
            assert_eq!(current(), raw);
        }
        Ok(context.synchronize()?)
    })
}
