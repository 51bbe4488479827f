//! Graphs on an application's Vulkan device, with its buffers, images and semaphores.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crosswire::vulkan::{RawBuffer, RawImage};
use crosswire::{BorrowedBuffer, BorrowedImage, ErrorKind, Gpu, Options, Result, Value};
use vulkano::buffer::{BufferUsage, Subbuffer};
use vulkano::command_buffer::{CopyBufferInfo, CopyBufferToImageInfo, CopyImageToBufferInfo};
use vulkano::format::Format;
use vulkano::image::{
    Image, ImageCreateInfo, ImageLayout, ImageTiling, ImageType, ImageUsage, SampleCount,
};
use vulkano::sync::semaphore::SemaphoreSignalInfo;
use vulkano::{Handle, VulkanObject};

use super::application::{Application, Memory, device, transition};
use crate::common::{Programs, refused, software, stirred};
use crate::images::surfaces::{Steps, TEXELS, Work, words};

on_both_paths!(
    each_run_borrows_another_buffer,
    each_run_borrows_another_image_and_keeps_its_layout,
    kernels_can_be_inlined_on_what_is_borrowed,
    raw_handles_work_and_stay_the_applications,
    a_run_waits_for_the_applications_semaphore,
    what_cuda_cannot_reach_says_how_to_create_it,
);

const COPIES: BufferUsage = BufferUsage::TRANSFER_SRC.union(BufferUsage::TRANSFER_DST);
const STORAGE: BufferUsage = COPIES.union(BufferUsage::STORAGE_BUFFER);
/// The layout that the application keeps its images in.
const RESTING: ImageLayout = ImageLayout::ShaderReadOnlyOptimal;

/// An image like [`words`], with these uses beside copying and sampling.
fn image_info(usage: ImageUsage) -> ImageCreateInfo {
    ImageCreateInfo {
        format: Format::R32_UINT,
        extent: words().size(),
        usage: usage | ImageUsage::TRANSFER_SRC | ImageUsage::TRANSFER_DST | ImageUsage::SAMPLED,
        ..Default::default()
    }
}

/// What the application does with its objects. Each call waits for its own commands.
impl Application {
    fn mapped(&self, first: u32) -> Subbuffer<[u32]> {
        let (buffer, _) = self.buffer(TEXELS, STORAGE, Memory::Mapped);
        buffer
            .write()
            .unwrap()
            .copy_from_slice(&stirred(TEXELS, first, []));
        buffer
    }

    fn copy(&self, after: &[(u64, u64)], from: &Subbuffer<[u32]>, to: &Subbuffer<[u32]>) {
        let copy = CopyBufferInfo::buffers(from.clone(), to.clone());
        // SAFETY: `after` covers the runs that use the buffers.
        unsafe { self.submit(after, |commands| _ = commands.copy_buffer(&copy).unwrap()) }
    }

    fn read(&self, after: &[(u64, u64)], buffer: &Subbuffer<[u32]>) -> Vec<u32> {
        let result = self.mapped(0);
        self.copy(after, buffer, &result);
        result.read().unwrap().to_vec()
    }

    fn paint(&self, image: &Arc<Image>, first: u32) {
        let copy = CopyBufferToImageInfo::buffer_image(self.mapped(first), image.clone());
        let (undefined, copying) = (ImageLayout::Undefined, copy.dst_image_layout);
        // SAFETY: no run has the image yet.
        unsafe {
            self.submit(&[], |commands| {
                commands
                    .pipeline_barrier(&transition(image, undefined, copying))
                    .unwrap();
                commands.copy_buffer_to_image(&copy).unwrap();
                commands
                    .pipeline_barrier(&transition(image, copying, RESTING))
                    .unwrap();
            });
        }
    }

    /// Under validation, this also checks that the image came back in its layout.
    fn read_image(&self, after: &[(u64, u64)], image: &Arc<Image>) -> Vec<u32> {
        let result = self.mapped(0);
        let copy = CopyImageToBufferInfo::image_buffer(image.clone(), result.clone());
        let copying = copy.src_image_layout;
        // SAFETY: `after` covers the runs that use the image.
        unsafe {
            self.submit(after, |commands| {
                commands
                    .pipeline_barrier(&transition(image, RESTING, copying))
                    .unwrap();
                commands.copy_image_to_buffer(&copy).unwrap();
                commands
                    .pipeline_barrier(&transition(image, copying, RESTING))
                    .unwrap();
            });
        }
        result.read().unwrap().to_vec()
    }

    fn lend(&self, buffer: &Subbuffer<[u32]>) -> Result<BorrowedBuffer> {
        // SAFETY: each test wraps a buffer once, and uses it only between runs.
        unsafe { self.gpu.wrap_buffer("theirs", buffer) }
    }

    fn lend_image(&self, image: &Arc<Image>) -> Result<BorrowedImage> {
        // SAFETY: as for `lend`, and an image is painted before a run is given it.
        unsafe { self.gpu.wrap_image("theirs", image, RESTING) }
    }

    /// Fails if the validation layer has reported anything.
    fn check(&self) -> Result<()> {
        self.gpu.persistent::<u32>("probe", 1)?.read(..).map(drop)
    }
}

fn each_run_borrows_another_buffer(gpu: &Gpu) -> Result<()> {
    let app = Application::beside(gpu);
    let (programs, mut graph) = (Programs::new(&app.gpu)?, app.gpu.graph());
    let (x, slot) = graph.borrow_buffer::<u32>("x", TEXELS);
    programs.stir_in_kernel(&mut graph, x, 1);
    programs.stir_in_shader(&mut graph, x, 2);
    programs.stir_in_kernel(&mut graph, x, 3);
    let pipeline = graph.compile()?;

    // Both lie in one buffer, and so in one allocation.
    let (both, _) = app.buffer(4096 + TEXELS, STORAGE, Memory::Shared);
    let buffers = [0, 4096].map(|start| both.clone().slice(start..start + TEXELS as u64));
    let lent = [app.lend(&buffers[0])?, app.lend(&buffers[1])?];
    for (first, buffer) in (10..).zip(&buffers) {
        app.copy(&[], &app.mapped(first), buffer);
    }
    let runs = [0, 1, 0].map(|which| pipeline.submit(slot.set(&lent[which])).unwrap());
    assert_eq!(
        app.read(&runs[1].semaphores()?, &buffers[1]),
        stirred(TEXELS, 11, 1..=3)
    );
    let twice = stirred(TEXELS, 10, (1..=3).chain(1..=3));
    assert_eq!(app.read(&runs[2].semaphores()?, &buffers[0]), twice);
    app.check()
}

fn each_run_borrows_another_image_and_keeps_its_layout(gpu: &Gpu) -> Result<()> {
    let app = Application::beside(gpu);
    let (steps, mut graph) = (Steps::new(&app.gpu)?, app.gpu.graph());
    let (image, slot) = graph.borrow_image("image", words());
    steps.kernel(&mut graph, Work::Stir, image, 1u32);
    steps.kernel(&mut graph, Work::Stir, image, 2u32);
    let pipeline = graph.compile()?;

    let mut borrowed = Vec::new();
    for (first, usage) in [(1, ImageUsage::STORAGE), (2, ImageUsage::COLOR_ATTACHMENT)] {
        let (image, _) = app.image(image_info(usage), Memory::Shared);
        app.paint(&image, first);
        borrowed.push((first, app.lend_image(&image)?, image));
    }
    for rounds in 1..=2 {
        for (first, lent, image) in &borrowed {
            let found = app.read_image(&pipeline.submit(slot.set(lent))?.semaphores()?, image);
            assert_eq!(found, stirred(TEXELS, *first, [1, 2].repeat(rounds)));
        }
    }
    app.check()
}

fn kernels_can_be_inlined_on_what_is_borrowed(gpu: &Gpu) -> Result<()> {
    let app = Application::beside(gpu);
    let mut graph = app.gpu.graph();
    let (image, image_slot) = graph.borrow_image("image", words());
    let (x, buffer_slot) = graph.borrow_buffer::<u32>("x", TEXELS);
    Steps::new(&app.gpu)?.kernel(&mut graph, Work::Stir, image, 2u32);
    graph.copy("pack", image, x);
    Programs::new(&app.gpu)?.stir_in_kernel(&mut graph, x, 3);
    let pipeline = graph.compile_with(Options::default().inline_borrowed(true))?;
    let run = |image_usage, buffer_usage| -> Result<_> {
        let (image, _) = app.image(image_info(image_usage), Memory::Shared);
        let (buffer, _) = app.buffer(TEXELS, COPIES | buffer_usage, Memory::Shared);
        app.paint(&image, 1);
        let lent = (
            image_slot.set(&app.lend_image(&image)?),
            buffer_slot.set(&app.lend(&buffer)?),
        );
        Ok(app.read(&pipeline.submit(lent)?.semaphores()?, &buffer))
    };
    let (storage, address) = (ImageUsage::STORAGE, BufferUsage::SHADER_DEVICE_ADDRESS);
    assert_eq!(run(storage, address)?, stirred(TEXELS, 1, [2, 3]));
    if !gpu.is_software() {
        assert_eq!(pipeline.plan().crossings(), 0, "{}", pipeline.plan());
        refused(run(ImageUsage::empty(), address), &["lacks usage STORAGE"]);
        refused(run(storage, COPIES), &["lacks usage SHADER_DEVICE_ADDRESS"]);
    }
    app.check()
}

fn raw_handles_work_and_stay_the_applications(gpu: &Gpu) -> Result<()> {
    let app = Application::beside(gpu);
    let (buffer, buffer_memory) = app.buffer(TEXELS, STORAGE, Memory::Shared);
    let (image, image_memory) = app.image(image_info(ImageUsage::STORAGE), Memory::Shared);
    app.paint(&image, 1);
    {
        // SAFETY: the application is idle until the end of this block.
        let gpu = unsafe { Application::open_raw(&app.queue, gpu.is_software()) }?;
        let usage = ash::vk::BufferUsageFlags::from(STORAGE).as_raw();
        let raw_buffer = RawBuffer::new(buffer.buffer().handle().as_raw(), buffer.size(), usage);
        let usage = ash::vk::ImageUsageFlags::from(image.usage()).as_raw();
        let raw_image = RawImage::new(image.handle().as_raw(), words(), usage);
        // SAFETY: the handles are as described, and outlive this block.
        let (lent_buffer, lent_image) = unsafe {
            (
                gpu.wrap_raw_buffer("buffer", &raw_buffer.memory(buffer_memory))?,
                gpu.wrap_raw_image("image", &raw_image.memory(image_memory), RESTING as i32)?,
            )
        };
        let (steps, mut graph) = (Steps::new(&gpu)?, gpu.graph());
        let (x, buffer_slot) = graph.borrow_buffer::<u32>("x", TEXELS);
        let (image, image_slot) = graph.borrow_image("image", words());
        steps.kernel(&mut graph, Work::Stir, image, 2u32);
        steps.shader(&mut graph, Work::Stir, image, 3);
        graph.copy("pack", image, x);
        // Twins cannot reach a raw buffer, whose mapping is not known.
        match gpu.is_software() {
            true => Programs::new(&gpu)?.stir_in_shader(&mut graph, x, 4),
            false => Programs::new(&gpu)?.stir_in_kernel(&mut graph, x, 4).id(),
        };
        let lent = (buffer_slot.set(&lent_buffer), image_slot.set(&lent_image));
        graph.compile()?.submit(lent)?.wait()?;
    }
    assert_eq!(app.read_image(&[], &image), stirred(TEXELS, 1, [2, 3]));
    assert_eq!(app.read(&[], &buffer), stirred(TEXELS, 1, [2, 3, 4]));
    app.check()
}

fn a_run_waits_for_the_applications_semaphore(gpu: &Gpu) -> Result<()> {
    let app = Application::beside(gpu);
    let (programs, mut graph) = (Programs::new(&app.gpu)?, app.gpu.graph());
    let state = app.gpu.persistent_from("state", &stirred(64, 1, []))?;
    let x = graph.import(&state);
    programs.stir_in_kernel(&mut graph, x, 2).inline(false);
    let pipeline = graph.compile()?;

    let (semaphore, signalled) = (app.timeline(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(200));
            signalled.store(true, Ordering::SeqCst);
            // SAFETY: this is the semaphore's only signal.
            unsafe {
                semaphore.signal(SemaphoreSignalInfo {
                    value: 1,
                    ..Default::default()
                })
            }
            .unwrap();
        });
        // SAFETY: the thread above signals whatever happens here.
        let after = unsafe { Value::after_semaphore(semaphore.handle().as_raw(), 1) };
        pipeline.submit(after)?.wait()?;
        assert!(signalled.load(Ordering::SeqCst), "the run did not wait");
        Ok::<_, crosswire::Error>(())
    })?;
    assert_eq!(state.read(..)?, stirred(64, 1, [2]));
    Ok(())
}

fn what_cuda_cannot_reach_says_how_to_create_it(gpu: &Gpu) -> Result<()> {
    let app = Application::beside(gpu);
    let remedies = match gpu.is_software() {
        true => ["host-coherent memory", "both transfer usages"],
        false => ["export_handle_types"; 2],
    };
    let (programs, mut graph) = (Programs::new(&app.gpu)?, app.gpu.graph());
    let (x, slot) = graph.borrow_buffer::<u32>("x", 64);
    programs.stir_in_kernel(&mut graph, x, 1);
    let private = app.lend(&app.buffer(64, STORAGE, Memory::Private).0)?;
    refused(
        graph.compile()?.submit(slot.set(&private)),
        &["\"kernel 1\"", "\"theirs\"", remedies[0]],
    );

    let (steps, mut graph) = (Steps::new(&app.gpu)?, app.gpu.graph());
    let (image, slot) = graph.borrow_image("image", words());
    steps.kernel(&mut graph, Work::Ramp, image, 1u32);
    let info = ImageCreateInfo {
        usage: ImageUsage::SAMPLED,
        ..image_info(ImageUsage::empty())
    };
    let private = app.lend_image(&app.image(info, Memory::Private).0)?;
    refused(
        graph.compile()?.submit(slot.set(&private)),
        &["\"theirs\"", remedies[1]],
    );
    Ok(())
}

#[test]
fn images_that_graphs_cannot_hold_are_refused_as_they_are_wrapped() {
    type Change = fn(&mut ImageCreateInfo);
    let app = Application::beside(&software());
    let changes: [(&str, Change); 5] = [
        ("RGBA in place of RGB", |info| {
            info.format = Format::R5G6B5_UNORM_PACK16
        }),
        ("R32Float", |info| {
            (info.format, info.usage) = (Format::D32_SFLOAT_S8_UINT, ImageUsage::SAMPLED)
        }),
        ("resolve it", |info| info.samples = SampleCount::Sample4),
        ("optimal tiling", |info| info.tiling = ImageTiling::Linear),
        ("height 1", |info| {
            (info.image_type, info.extent) = (ImageType::Dim1d, [4, 1, 1])
        }),
    ];
    for (remedy, change) in changes {
        let mut info = image_info(ImageUsage::empty());
        change(&mut info);
        refused(
            app.lend_image(&app.image(info, Memory::Private).0),
            &["\"theirs\"", remedy],
        );
    }
    let (image, _) = app.image(image_info(ImageUsage::empty()), Memory::Private);
    // SAFETY: no run is given it.
    let undefined = unsafe { app.gpu.wrap_image("theirs", &image, ImageLayout::Undefined) };
    refused(undefined, &["layout", "GENERAL"]);
}

#[test]
fn what_is_lent_must_suit_the_graph() -> Result<()> {
    let app = Application::beside(&software());
    let buffer = |words, usage| app.buffer(words, usage, Memory::Private).0;
    let (programs, mut graph) = (Programs::new(&app.gpu)?, app.gpu.graph());
    let ((x, first), (_, second)) = (
        graph.borrow_buffer::<u32>("x", 64),
        graph.borrow_buffer::<u32>("y", 1),
    );
    programs.stir_in_shader(&mut graph, x, 1);
    let pipeline = graph.compile()?;
    let spare = app.lend(&buffer(64, STORAGE))?;
    let run = |x: &BorrowedBuffer| pipeline.submit((first.set(x), second.set(&spare)));
    refused(run(&app.lend(&buffer(63, STORAGE))?), &["has only 252"]);
    refused(
        run(&app.lend(&buffer(64, COPIES))?),
        &["lacks usage STORAGE_BUFFER"],
    );
    refused(run(&spare), &["both"]);
    refused(
        app.lend(&buffer(64, STORAGE).slice(1..)),
        &["multiple of 256"],
    );
    let stranger = Application::beside(&app.gpu);
    refused(
        stranger.lend(&buffer(64, STORAGE)),
        &["another Vulkan device"],
    );

    let mut graph = app.gpu.graph();
    let (_, slot) = graph.borrow_image("image", words().levels(2));
    let lent = app.lend_image(
        &app.image(image_info(ImageUsage::empty()), Memory::Private)
            .0,
    )?;
    refused(
        graph.compile()?.submit(slot.set(&lent)),
        &["70x33 R32Uint with 2 levels"],
    );
    Ok(())
}

#[test]
fn a_device_without_the_requirements_is_told_which_it_lacks() {
    let (bare, needs) = (
        device(false, None).0,
        crosswire::vulkan::software_requirements(),
    );
    let missing = [needs.extensions(), needs.features()].concat();
    assert!(missing.contains(&"timelineSemaphore"));
    refused(
        Gpu::builder()
            .software()
            .vulkano_queues(bare.clone(), [])
            .open(),
        &missing,
    );
    // SAFETY: nothing submits to the queue.
    let error = refused(unsafe { Application::open_raw(&bare, true) }, &missing);
    assert_eq!(error.kind(), ErrorKind::Unavailable);
}

/// The control for every `check` above.
#[test]
fn validation_sees_an_image_in_the_wrong_layout() -> Result<()> {
    let app = Application::beside(&software());
    let (image, _) = app.image(image_info(ImageUsage::STORAGE), Memory::Private);
    app.paint(&image, 0);
    let mut graph = app.gpu.graph();
    let (_, slot) = graph.borrow_image("image", words());
    // SAFETY: the layout is wrong on purpose, but nothing reads the image.
    let lent = unsafe {
        app.gpu
            .wrap_image("theirs", &image, ImageLayout::TransferSrcOptimal)
    }?;
    let outcome = graph.compile()?.submit(slot.set(&lent))?.wait();
    let validates = app
        .queue
        .device()
        .instance()
        .enabled_extensions()
        .ext_debug_utils;
    assert_eq!(outcome.is_err(), validates, "{outcome:?}");
    Ok(())
}
