//! An application's CUDA memory and streams in a graph.

use std::sync::Arc;

use crosswire::{Gpu, Persistent, Result, StepResult, Value};
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr, result};

use crate::common::{Programs, delay, hardware, refused, software, stirred};

on_both_paths!(
    each_run_names_other_memory,
    kept_buffers_stay_with_their_runs,
    vulkan_is_refused_cudas_memory,
);

const LEN: usize = 1000;

fn stream(gpu: &Gpu) -> Arc<CudaStream> {
    let context = CudaContext::new(gpu.cuda_ordinal().unwrap()).unwrap();
    context.new_stream().unwrap()
}

pub fn wrap_slice(gpu: &Gpu, slice: CudaSlice<u32>) -> Result<Persistent<u32>> {
    let (pointer, len) = (slice.device_ptr(slice.stream()).0, slice.len());
    slice.stream().synchronize().unwrap();
    // SAFETY: the slice is idle, and the wrapper now has it.
    unsafe { gpu.wrap_device_ptr("theirs", pointer, len, slice) }
}

/// A ramp in memory that the application allocated: with CUDA, or for twins on the heap.
fn allocate(gpu: &Gpu, first: u32) -> Result<Persistent<u32>> {
    let mut ramp = stirred(LEN, first, []);
    if !gpu.is_software() {
        return wrap_slice(gpu, stream(gpu).clone_htod(&ramp).unwrap());
    }
    let pointer = ramp.as_mut_ptr().expose_provenance() as u64;
    // SAFETY: the wrapper now has the vector.
    unsafe { gpu.wrap_device_ptr("theirs", pointer, LEN, ramp) }
}

/// # Safety
///
/// The pointer has `LEN` words, which all work before `stream`'s next has finished writing.
unsafe fn fetch(pointer: u64, stream: Option<&CudaStream>) -> Vec<u32> {
    let mut words = vec![0; LEN];
    // SAFETY: the caller vouches for the pointer, and the copy ends before `words` is used.
    unsafe {
        let Some(stream) = stream else {
            let start = std::ptr::with_exposed_provenance(pointer as usize);
            return std::slice::from_raw_parts(start, LEN).to_vec();
        };
        result::memcpy_dtoh_async(&mut words, pointer, stream.cu_stream()).unwrap();
        stream.synchronize().unwrap();
    }
    words
}

/// # Safety
///
/// As for [`fetch`], once the run has ended.
unsafe fn fetch_after(gpu: &Gpu, run: &crosswire::Run, pointer: u64) -> Result<Vec<u32>> {
    let stream = (!gpu.is_software()).then(|| stream(gpu));
    let raw = stream
        .as_ref()
        .map_or(std::ptr::null_mut(), |stream| stream.cu_stream());
    // SAFETY: the stream is of the primary context, and then follows the run.
    unsafe {
        run.order_stream(raw.cast())?;
        Ok(fetch(pointer, stream.as_deref()))
    }
}

fn each_run_names_other_memory(gpu: &Gpu) -> Result<()> {
    let (programs, mut graph) = (Programs::new(gpu)?, gpu.graph());
    let (x, slot) = graph.argument::<u32>("x", LEN);
    programs.stir_in_kernel(&mut graph, x, 1);
    programs.stir_in_kernel(&mut graph, x, 2);
    let pipeline = graph.compile()?;
    let ours = gpu.persistent_from("ours", &stirred(LEN, 2, []))?;
    let buffers = [allocate(gpu, 0)?, allocate(gpu, 1)?, ours];
    for rounds in 1..=3 {
        for (first, buffer) in (0..).zip(&buffers) {
            let run = pipeline.submit(slot.set(buffer))?;
            // SAFETY: only this run uses the buffer.
            let found = unsafe { fetch_after(gpu, &run, buffer.device_ptr()) }?;
            assert_eq!(found, stirred(LEN, first, [1, 2].repeat(rounds)));
        }
    }
    refused(
        pipeline.submit(slot.set(&gpu.persistent("short", 1)?)),
        &["\"short\" has only 4"],
    );
    Ok(())
}

fn kept_buffers_stay_with_their_runs(gpu: &Gpu) -> Result<()> {
    let (programs, mut graph) = (Programs::new(gpu)?, gpu.graph());
    let (x, first) = (graph.buffer::<u32>("x", LEN), graph.param::<u32>("first"));
    graph.dispatch("ramp", &programs.ramp_shader, LEN, (x.write(), first, 0u32));
    // Slow enough that a stream which did not wait would see the ramp.
    graph.dispatch(
        "stir",
        &programs.stir_shader,
        LEN,
        (x.update(), 1u32, 2000u32),
    );
    let kept = graph.keep(x);
    let pipeline = graph.compile()?;
    let runs = [0, 1, 2].map(|value| pipeline.submit(first.set(value)).unwrap());
    for (value, run) in [0, 1, 2].into_iter().zip(&runs).rev() {
        // SAFETY: the run is held.
        let found = unsafe { fetch_after(gpu, run, run.device_ptr(kept)?) }?;
        assert_eq!(found, stirred(LEN, value, [1; 2000]));
    }
    Ok(())
}

fn vulkan_is_refused_cudas_memory(gpu: &Gpu) -> Result<()> {
    let (programs, theirs, mut graph) = (Programs::new(gpu)?, allocate(gpu, 0)?, gpu.graph());
    let x = graph.import(&theirs);
    programs.stir_in_shader(&mut graph, x, 1);
    refused(
        graph.compile(),
        &["\"shader 1\"", "\"theirs\"", "`Gpu::persistent`"],
    );
    Ok(())
}

#[test]
fn the_owner_of_wrapped_memory_outlives_its_runs() -> Result<()> {
    struct Owner(Vec<u32>, std::sync::mpsc::Sender<Vec<u32>>);
    impl Drop for Owner {
        fn drop(&mut self) {
            _ = self.1.send(std::mem::take(&mut self.0));
        }
    }
    let (gpu, (sender, dropped)) = (software(), std::sync::mpsc::channel());
    let mut owner = Owner(stirred(LEN, 0, []), sender);
    let pointer = owner.0.as_mut_ptr().expose_provenance() as u64;
    // SAFETY: the wrapper has the owner, and the others are refused.
    let theirs = unsafe {
        for bad in [0, pointer + 1] {
            refused(
                gpu.wrap_device_ptr::<u32>("bad", bad, 1, ()),
                &["null or not aligned"],
            );
        }
        gpu.wrap_device_ptr::<u32>("theirs", pointer, LEN, owner)?
    };
    let mut graph = gpu.graph();
    let ((x, slot), gate) = (graph.argument::<u32>("x", LEN), graph.gate("gate"));
    Programs::new(&gpu)?
        .stir_in_kernel(&mut graph, x, 1)
        .after(gate);
    let pipeline = graph.compile()?;
    let run = pipeline.submit(slot.set(&theirs))?;
    drop(theirs);
    run.open(gate)?;
    drop(run);
    assert_eq!(
        dropped.recv_timeout(crate::common::PATIENCE),
        Ok(stirred(LEN, 0, [1]))
    );
    Ok(())
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn both_apis_follow_the_applications_stream() -> StepResult {
    let gpu = hardware();
    let (programs, stream) = (Programs::new(&gpu)?, stream(&gpu));
    let (state, ramp) = (gpu.persistent::<u32>("state", LEN)?, allocate(&gpu, 5)?);
    for in_vulkan in [true, false] {
        let mut graph = gpu.graph();
        let x = graph.import(&state);
        match in_vulkan {
            true => programs.stir_in_shader(&mut graph, x, 1),
            false => programs.stir_in_kernel(&mut graph, x, 1).inline(false).id(),
        };
        let result = graph.output(x);
        let pipeline = graph.compile()?;
        // The first run allocates, which may wait for every stream.
        pipeline.submit(())?.wait()?;
        delay(&stream)?;
        // SAFETY: both buffers have `LEN` words and are idle, and the stream is of the primary context.
        let after = unsafe {
            result::memcpy_dtod_async(
                state.device_ptr(),
                ramp.device_ptr(),
                LEN * 4,
                stream.cu_stream(),
            )?;
            Value::after_stream(stream.cu_stream().cast())
        };
        let found = pipeline.submit(after)?.read(result)?;
        assert_eq!(found, stirred(LEN, 5, [1]), "in Vulkan: {in_vulkan}");
    }
    Ok(())
}
