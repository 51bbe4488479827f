//! A shader that runs outside any graph, on another library's memory and stream.
//!
//! This serves Crosswire's Python package of the same version, and may change in any release.

use std::ffi::c_void;
use std::sync::Arc;
use std::{iter, slice, thread};

use crosswire_cuda::{Function, Params, Stream};
use crosswire_translate::{BUFFER_ALIGNMENT, Parameter};
use crosswire_vulkan::{Binding, BindingKind, ConstantValue, Data, FlatMember};
use smallvec::SmallVec;

use crate::api::{Arg, CompiledShader, Gpu};
use crate::device::Translated;
use crate::error::{Error, Lift, Result, ensure};
use crate::ir::{Amount, DType, Grid};

/// The value of each member of the push constants.
type Values = SmallVec<[SmallVec<[u8; 16]>; 8]>;

/// A WGSL compute shader that binds only buffers. On the software path it runs in Vulkan, on copies.
pub struct DirectShader {
    gpu: Gpu,
    shader: CompiledShader,
    translated: Arc<Translated>,
    /// Absent on the software path.
    function: Option<Function>,
    members: Vec<FlatMember>,
}

/// A buffer that a [`DirectShader`] binds.
#[derive(Clone, Debug)]
pub struct DirectBinding {
    /// Its variable's name.
    pub name: String,
    /// Each type of number that it holds.
    pub numbers: Vec<DType>,
    /// Whether the shader reads it.
    pub reads: bool,
    /// Whether the shader writes it.
    pub writes: bool,
}

/// A caller's contiguous array.
#[derive(Clone, Copy, Debug)]
pub struct DirectBuffer {
    /// Its `CUdeviceptr`, or its host address on the software path.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
    /// The length of its last dimension if it has several, or else 1.
    pub row: u32,
}

impl DirectShader {
    /// Translates and compiles the shader. Both paths refuse one that CUDA could not run.
    pub fn new(gpu: &Gpu, shader: &CompiledShader) -> Result<Self> {
        let (device, interface) = (gpu.device(), shader.0.compiled.interface());
        ensure!(
            shader.0.gpu == device.id,
            "the shader was made on another `Gpu`"
        );
        for Binding { name, kind, .. } in &interface.bindings {
            let is_buffer = matches!(kind, BindingKind::Storage | BindingKind::Uniform);
            ensure!(
                is_buffer,
                "the shader binds `{name}`, which is not a buffer"
            );
        }
        let translated = (shader.0.translated(iter::empty()))
            .map_err(|why| Error::invalid(format!("the shader cannot run in CUDA: {why}")))?;
        let function = device.cuda.as_ref().map(|_| translated.function(device));
        Ok(Self {
            gpu: gpu.clone(),
            shader: shader.clone(),
            function: function.transpose()?,
            translated,
            members: interface.constants.flat_members(),
        })
    }

    /// The buffers that it takes, in order.
    pub fn bindings(&self) -> Vec<DirectBinding> {
        let describe = |binding: &Binding| DirectBinding {
            name: binding.name.clone(),
            numbers: binding
                .numbers()
                .into_iter()
                .map(Data::Number)
                .map(DType)
                .collect(),
            reads: binding.reads,
            writes: binding.writes,
        };
        self.bound().iter().map(describe).collect()
    }

    /// Each number of its push constants, with the name of the member that it belongs to.
    pub fn numbers(&self) -> Vec<(String, DType)> {
        let numbers = self.members.iter().flat_map(|member| {
            (member.numbers.iter())
                .map(|&number| (member.name.clone(), DType(Data::Number(number))))
        });
        numbers.collect()
    }

    /// Queues it on `stream`. On the software path it has finished when this returns.
    ///
    /// # Safety
    ///
    /// `stream` is a live `CUstream` of the GPU's context, or null. The buffers are valid until the
    /// work is done. Those that it writes overlap no other, and nothing else uses them meanwhile.
    pub unsafe fn run(
        &self,
        stream: *mut c_void,
        threads: [i64; 3],
        buffers: &[DirectBuffer],
        numbers: &[ConstantValue],
    ) -> Result<()> {
        let counts = threads.map(|count| Amount::Fixed(count.into()));
        let grid = Grid::of_threads(counts, self.shader.workgroup_size());
        let Some(launch) = grid.launch(|_| 0)? else {
            return Ok(());
        };
        let values = self.encode(numbers)?;
        self.check(buffers)?;
        let Some(function) = &self.function else {
            // A step's closure may not wait for a run, but this one depends on nothing.
            // SAFETY: the caller vouches for the buffers.
            let run = || unsafe { self.run_in_vulkan(threads, buffers, &values) };
            let outcome = thread::scope(|scope| scope.spawn(run).join());
            return outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        };
        let params = self.params(buffers, &values);
        // SAFETY: a translation stays within the ranges that it is given, which `check` has found
        // large enough. The caller vouches for them and for the stream.
        unsafe { Stream::borrow_raw(function.context(), stream).launch(function, &launch, &params) }
            .lift()
    }

    fn bound(&self) -> &[Binding] {
        &self.shader.0.compiled.interface().bindings
    }

    fn encode(&self, numbers: &[ConstantValue]) -> Result<Values> {
        let wanted: usize = self.members.iter().map(|member| member.numbers.len()).sum();
        let given = numbers.len();
        ensure!(
            given == wanted,
            "the shader takes {wanted} numbers, not {given}"
        );
        let mut numbers = numbers.iter().copied();
        (self.members.iter())
            .map(|member| member.encode(&mut numbers).lift())
            .collect()
    }

    fn check(&self, buffers: &[DirectBuffer]) -> Result<()> {
        let (wanted, given) = (self.bound().len(), buffers.len());
        ensure!(
            given == wanted,
            "the shader takes {wanted} buffers, not {given}"
        );
        for (
            binding,
            &DirectBuffer {
                address,
                bytes,
                row,
            },
        ) in self.bound().iter().zip(buffers)
        {
            let (name, least, most) = (&binding.name, binding.least_bytes.max(1), u32::MAX);
            ensure!(
                (least.into()..=most.into()).contains(&bytes),
                "`{name}` has {bytes} bytes, but its binding takes {least} to {most}"
            );
            ensure!(
                address.is_multiple_of(BUFFER_ALIGNMENT),
                "`{name}` is at {address:#x}, but a shader's buffers start at a multiple of \
                 {BUFFER_ALIGNMENT} bytes\nhelp: pass a copy of it"
            );
            let number = DType(Data::Number(binding.numbers()[0]));
            let element = if row > 1 {
                number.array(row, row)
            } else {
                number
            };
            if let Some(doubt) = binding.doubt(element.0, bytes) {
                return Err(Error::invalid(format!(
                    "`{name}` does not suit its binding: {doubt}"
                )));
            }
        }
        Ok(())
    }

    fn params(&self, buffers: &[DirectBuffer], values: &Values) -> Params {
        let buffer = |location| {
            let position = self
                .bound()
                .iter()
                .position(|binding| binding.location() == location);
            buffers[position.expect("a translation names only bindings that the shader uses")]
        };
        let mut params = Params::new();
        for &parameter in &self.translated.translation.parameters {
            match parameter {
                Parameter::Address {
                    buffer: location, ..
                } => params.push(buffer(location).address),
                Parameter::Bytes(location) => params.push(buffer(location).bytes as u32),
                Parameter::PushConstants { bytes } => {
                    let constants = &self.shader.0.compiled.interface().constants;
                    let mut block = constants.pack(values.iter().map(|value| &value[..]));
                    block.resize(bytes as usize, 0);
                    params.push_bytes(&block)
                }
                _ => unreachable!("the shader binds no image"),
            };
        }
        params
    }

    /// # Safety
    ///
    /// The buffers are host memory, as [`run`](Self::run) asks.
    unsafe fn run_in_vulkan(
        &self,
        [x, y, z]: [i64; 3],
        buffers: &[DirectBuffer],
        values: &Values,
    ) -> Result<()> {
        let (mut graph, mut args, mut written) = (self.gpu.graph(), Vec::new(), Vec::new());
        for (binding, given) in self.bound().iter().zip(buffers) {
            let (start, len) = (given.address as *mut u8, given.bytes as usize);
            let mut contents = self.gpu.pinned(len)?;
            // SAFETY: the caller vouches for the buffer.
            contents.copy_from_slice(unsafe { slice::from_raw_parts(start, len) });
            let buffer = graph.buffer::<u8>(&binding.name, len);
            graph.upload_pinned(
                format!("upload {}", binding.name),
                buffer,
                contents.freeze(),
            );
            if binding.writes {
                args.push(Arg::new(buffer.update()));
                written.push((buffer, start));
            } else {
                args.push(Arg::new(buffer.read()));
            }
        }
        for (member, value) in self.members.iter().zip(values) {
            args.push(Arg::value(DType(member.data), value)?);
        }
        graph.dispatch("shader", &self.shader, (x as u64, y as u64, z as u64), args);
        let outputs = Vec::from_iter(written.iter().map(|&(buffer, _)| graph.output(buffer)));
        let run = graph.compile()?.submit(())?;
        for (output, (_, start)) in outputs.into_iter().zip(written) {
            let result = run.view(output)?;
            // SAFETY: the caller vouches for the buffer, whose size the result has.
            unsafe { start.copy_from_nonoverlapping(result.as_ptr(), result.len()) };
        }
        Ok(())
    }
}
