//! Declaring a graph.

use crosswire::{CopyEnd, HostArg, Options};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use pyo3::prelude::*;

use crate::args::{Arg, Buffer, Element, Image, ImageDesc};
use crate::draw::{Attachment, Settings, pass};
use crate::error::{Raise, invalid};
use crate::function::{Function, accesses};
use crate::gpu::{Gpu, Kernel, Shader, duration};
use crate::input::{Input, size};
use crate::interpreter::{Owned, interruptible};
use crate::memory::{Memory, Pinned, StoredImage};
use crate::picture::{self, TensorFormat};
use crate::pipeline::Pipeline;
use crate::run::{Kept, Output, Waiting};
use crate::step::{Head, Step};
use crate::window::Window;

const COMPILED: &str = "the graph has already been compiled\nhelp: start another with `Gpu.graph`";

#[derive(FromPyObject)]
enum End {
    Buffer(Buffer),
    Image(Image),
}

impl From<End> for CopyEnd {
    fn from(end: End) -> Self {
        match end {
            End::Buffer(buffer) => buffer.0.into(),
            End::Image(image) => image.0.into(),
        }
    }
}

fn unwrapped(args: Vec<Arg>) -> Vec<crosswire::Arg> {
    args.into_iter().map(|arg| arg.0).collect()
}

#[pyclass(frozen, module = "crosswire._native")]
pub struct Graph {
    graph: Owned<Mutex<Option<crosswire::Graph>>>,
    /// Declared when first needed, so that runs of other graphs carry nothing.
    caller: std::sync::OnceLock<crosswire::Input<Py<PyAny>>>,
}

impl Graph {
    /// The graph. Nobody waits for its lock, as a thread could hold it and need the GIL.
    fn open(&self) -> PyResult<MappedMutexGuard<'_, crosswire::Graph>> {
        MutexGuard::try_map(self.lock()?, Option::as_mut).map_err(|_| invalid(COMPILED))
    }

    fn lock(&self) -> PyResult<MutexGuard<'_, Option<crosswire::Graph>>> {
        let locked = self.graph.live()?.try_lock();
        locked.ok_or_else(|| invalid("another thread is adding to this graph"))
    }

    fn caller(&self, graph: &mut crosswire::Graph) -> crosswire::Input<Py<PyAny>> {
        *self.caller.get_or_init(|| graph.input("Python"))
    }

    fn python_function(&self, graph: &mut crosswire::Graph, index: usize) -> Function {
        let caller = self.caller(graph);
        Function { caller, index }
    }
}

#[pymethods]
impl Graph {
    #[new]
    fn new(gpu: &Gpu) -> PyResult<Self> {
        Ok(Self {
            graph: Owned::new(Mutex::new(Some(gpu.0.live()?.graph()))),
            caller: Default::default(),
        })
    }

    fn buffer(&self, label: &str, bytes: usize) -> PyResult<Buffer> {
        Ok(Buffer(self.open()?.buffer(label, bytes)))
    }

    fn ring(&self, label: &str, bytes: usize, slots: usize) -> PyResult<Vec<Buffer>> {
        let ring = self.open()?.ring(label, bytes, slots);
        Ok((0..slots).map(|turn| Buffer(ring.slot(turn))).collect())
    }

    fn image(&self, label: &str, desc: &ImageDesc) -> PyResult<Image> {
        Ok(Image(self.open()?.image(label, desc.0)))
    }

    fn use_memory(&self, memory: &Memory) -> PyResult<Buffer> {
        Ok(Buffer(self.open()?.import(&memory.0)))
    }

    fn use_image(&self, image: &StoredImage) -> PyResult<Image> {
        Ok(Image(self.open()?.import_image(&image.0)))
    }

    fn argument(&self, label: &str, bytes: usize) -> PyResult<(Buffer, Input)> {
        let mut graph = self.open()?;
        // The caller holds the wrapper of a tensor, so that later runs find it.
        self.caller(&mut graph);
        let (buffer, slot) = graph.argument(label, bytes);
        Ok((Buffer(buffer), Input::memory(slot)))
    }

    fn param(&self, label: &str, element: Element) -> PyResult<Input> {
        Input::param(&mut *self.open()?, label, &element)
    }

    fn size(&self, label: &str, most: usize) -> PyResult<Input> {
        Ok(Input::count(self.open()?.size(label, most)))
    }

    fn output(&self, buffer: Buffer) -> PyResult<Output> {
        Ok(Output(self.open()?.output(buffer.0)))
    }

    fn keep(&self, buffer: Buffer) -> PyResult<Kept> {
        Ok(Kept(self.open()?.keep(buffer.0)))
    }

    fn gate(&self, label: &str) -> PyResult<Step> {
        Ok(self.open()?.gate(label).into())
    }

    fn dispatch(
        &self,
        head: Head,
        shader: &Shader,
        threads: Vec<Bound<'_, PyAny>>,
        args: Vec<Arg>,
    ) -> PyResult<Step> {
        let (size, args) = (size(&threads)?, unwrapped(args));
        Ok(head.finish(self.open()?.dispatch(&head.label, &shader.0, size, args)))
    }

    fn dispatch_indirect(
        &self,
        head: Head,
        shader: &Shader,
        workgroups: Buffer,
        args: Vec<Arg>,
    ) -> PyResult<Step> {
        let (mut graph, workgroups, args) = (self.open()?, workgroups.0.cast(), unwrapped(args));
        // SAFETY: the package's documentation hands this contract on to its user.
        let step = unsafe { graph.dispatch_indirect(&head.label, &shader.0, workgroups, args) };
        Ok(head.finish(step))
    }

    fn render(
        &self,
        head: Head,
        attachments: Vec<Attachment>,
        layer: Option<u32>,
        draws: Vec<Settings<'_>>,
    ) -> PyResult<Step> {
        let pass = pass(&attachments, layer, &draws)?;
        Ok(head.finish(self.open()?.render(&head.label, pass)))
    }

    fn generate_mips(&self, label: &str, image: Image) -> PyResult<()> {
        self.open()?.generate_mips(label, image.0);
        Ok(())
    }

    fn image_to_tensor(
        &self,
        label: &str,
        image: Image,
        shortest_edge: Option<usize>,
        format: TensorFormat,
    ) -> PyResult<Buffer> {
        picture::to_tensor(&mut *self.open()?, label, image.0, shortest_edge, &format).map(Buffer)
    }

    fn tensor_to_image(
        &self,
        label: &str,
        tensor: Buffer,
        image: Image,
        format: TensorFormat,
    ) -> PyResult<()> {
        picture::to_image(&mut *self.open()?, label, tensor.0, image.0, &format)
    }

    fn present(&self, head: Head, image: Image, window: &Window) -> PyResult<Step> {
        Ok(head.finish(self.open()?.present(&head.label, image.0, &window.surface)))
    }

    fn launch(
        &self,
        head: Head,
        kernel: &Kernel,
        threads: Vec<Bound<'_, PyAny>>,
        args: Vec<Arg>,
        settings: (Option<[u32; 3]>, u32, bool, Option<usize>),
    ) -> PyResult<Step> {
        let (block, shared_bytes, inline, twin) = settings;
        let size = size(&threads)?.shared(shared_bytes);
        let size = block.map_or(size, |block| size.block(block));
        let mut graph = self.open()?;
        let twin = twin.map(|index| self.python_function(&mut graph, index));
        // SAFETY: the package's documentation hands this contract on to its user.
        let step = unsafe { graph.launch(&head.label, &kernel.0, size, unwrapped(args)) };
        let step = match twin {
            Some(twin) => step.untyped_twin(move |run, args| twin.as_twin(run, args)),
            None => step,
        };
        Ok(head.finish(step.inline(inline)))
    }

    /// Stores each run's value of a parameter in a buffer, with `Gpu.storing_kernel` of that size.
    fn store(&self, head: Head, kernel: &Kernel, to: Buffer, param: Arg) -> PyResult<Step> {
        let (mut graph, args) = (self.open()?, (to.0.write(), param.0));
        // SAFETY: the kernel writes as many bytes as the value has, and the buffer is of that size.
        let step = unsafe { graph.launch(&head.label, &kernel.0, to.0.len(), args) };
        Ok(head.finish(step.inline(false).untyped_twin(|_, mut args| {
            if let [HostArg::Write(to), HostArg::Value(value)] = &mut args[..] {
                to.copy_from_slice(value);
            }
            Ok(())
        })))
    }

    fn copy(&self, head: Head, from: End, to: End) -> PyResult<Step> {
        Ok(head.finish(self.open()?.copy(&head.label, from, to)))
    }

    /// Copies between pairs of buffers of one size on the CUDA stream, which reaches the caller's
    /// tensors. It also waits for what writes the buffers in `ready`.
    fn copy_in_cuda(
        &self,
        head: Head,
        pairs: Vec<(Buffer, Buffer)>,
        ready: Vec<Buffer>,
    ) -> PyResult<Step> {
        let pairs = Vec::from_iter(pairs.iter().map(|(from, to)| (from.0.read(), to.0.write())));
        let ready = Vec::from_iter(ready.iter().map(|buffer| buffer.0.read()));
        let mut graph = self.open()?;
        let step = graph.cuda(&head.label, (pairs, ready), |cuda, (pairs, _)| {
            (pairs.into_iter()).try_for_each(|(from, mut to)| Ok(cuda.copy(&from, &mut to)?))
        });
        Ok(head.finish(step.twin(|_, (pairs, _)| {
            (pairs.into_iter()).for_each(|(from, to)| to.copy_from_slice(from));
            Ok(())
        })))
    }

    fn fill(&self, head: Head, buffer: Buffer, word: u32) -> PyResult<Step> {
        Ok(head.finish(self.open()?.fill(&head.label, buffer.0, word)))
    }

    fn upload(&self, head: Head, to: Buffer, from: &Pinned) -> PyResult<Step> {
        Ok(head.finish(
            self.open()?
                .upload_pinned(&head.label, to.0, from.0.clone()),
        ))
    }

    /// A host step that calls the graph's `index`th Python function.
    fn host(
        &self,
        head: Head,
        index: usize,
        reads: Vec<Buffer>,
        writes: Vec<(Buffer, bool)>,
    ) -> PyResult<Step> {
        let (mut graph, args) = (self.open()?, accesses(reads, writes));
        let function = self.python_function(&mut graph, index);
        Ok(
            head.finish(graph.host(&head.label, args, move |run, views| {
                function.on_host(run, views)
            })),
        )
    }

    /// The same on the CUDA stream.
    fn cuda(
        &self,
        head: Head,
        index: usize,
        reads: Vec<Buffer>,
        writes: Vec<(Buffer, bool)>,
        capture: bool,
    ) -> PyResult<Step> {
        let (mut graph, args) = (self.open()?, accesses(reads, writes));
        let function = self.python_function(&mut graph, index);
        let step = graph.cuda(&head.label, args, move |cuda, views| {
            function.on_stream(cuda, capture, views)
        });
        let step = step.twin(move |run, views| function.on_host(run, views));
        Ok(head.finish(match capture {
            // SAFETY: the pipeline and its runs hold the function and the pools that it allocates
            // from. The package's documentation hands the rest of this contract on to its user.
            true => unsafe { step.captured() },
            false => step,
        }))
    }

    fn compile(
        &self,
        py: Python<'_>,
        switches: [bool; 6],
        max_runs: usize,
        timeout: f64,
        lends_memory: bool,
    ) -> PyResult<Pipeline> {
        let [translate, inline, group, group_runs, replay, alias] = switches;
        let timeout = duration(timeout)?;
        let options = Options::default()
            .translate(translate)
            .inline(inline)
            .replay(replay)
            .alias(alias);
        let options = options.group(group).group_runs(group_runs);
        let options = options.max_runs(max_runs).timeout(timeout);
        let graph = self.lock()?.take();
        let graph = graph.ok_or_else(|| invalid(COMPILED))?;
        let pipeline = interruptible(py, move || graph.compile_with(options))?.raise()?;
        let waiting = Waiting {
            timeout,
            lends_memory,
        };
        Ok(Pipeline::new(pipeline, self.caller.get().copied(), waiting))
    }
}
