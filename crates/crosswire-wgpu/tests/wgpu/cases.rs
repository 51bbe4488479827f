//! Runs between pieces of wgpu's work, in shared memory and through copies.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use crosswire::Options;
use wgpu::hal::{self, api::Vulkan};

use super::support::{Album, TEXELS, count_up, draw, frame, hardware, software, words};
use super::{Link, described, wgpu};
use crate::validation::{errors_of, watched};

on_both_paths!(
    numbered_frames_are_right_while_another_thread_submits,
    a_texture_that_only_crosswire_writes_keeps_its_texels,
    a_texture_that_is_not_shared_is_copied_and_replaced,
    buffers_are_shared_or_copied,
    wgpu_works_while_a_run_waits_at_a_gate,
    wgpu_goes_on_after_a_step_fails,
);

fn numbered_frames_are_right_while_another_thread_submits(link: Link) -> Result<()> {
    let is_done = AtomicBool::new(false);
    let submit_all_the_while = || {
        let asset = link
            .device()
            .create_buffer(&words(1024, wgpu::BufferUsages::COPY_DST));
        while !is_done.load(Relaxed) {
            link.queue().write_buffer(&asset, 0, &[1; 4096]);
            link.queue().submit([]);
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
    };
    let frames = |inline: bool| {
        let (texture, is_software) = (link.create_texture(&frame())?, link.gpu().is_software());
        let mut graph = link.graph();
        let image = graph.wgpu_texture("frame", &texture)?;
        count_up(&mut graph, image, 3)?;
        let mut pipeline = graph.compile_with(Options::default().inline(inline).max_runs(4))?;
        assert_eq!(
            pipeline.plan().inlined(),
            usize::from(inline && !is_software)
        );
        let count = if is_software { 100 } else { 1000 };
        let mut album = Album::new(link, count as usize);
        for number in 0..count {
            draw(link, &texture, number);
            pipeline.submit(())?;
            album.add(&texture);
        }
        album.check((0..count).map(|number| 3 * number))
    };
    std::thread::scope(|threads| {
        threads.spawn(submit_all_the_while);
        let outcome = threads
            .spawn(|| frames(false).and_then(|()| frames(true)))
            .join();
        is_done.store(true, Relaxed);
        outcome.unwrap()
    })
}

fn a_texture_that_only_crosswire_writes_keeps_its_texels(link: Link) -> Result<()> {
    let mut album = Album::new(link, 2);
    for texture in [
        link.create_texture(&frame())?,
        link.device().create_texture(&frame()),
    ] {
        let mut graph = link.graph();
        let image = graph.wgpu_texture("frame", &texture)?;
        count_up(&mut graph, image, 0)?;
        graph.compile()?.submit(())?;
        album.add(&texture);
    }
    album.check([0, 0])
}

fn a_texture_that_is_not_shared_is_copied_and_replaced(link: Link) -> Result<()> {
    let plain = || link.device().create_texture(&frame());
    let textures = [plain(), plain(), link.create_texture(&frame())?, plain()];
    let (mut graph, mut album) = (link.graph(), Album::new(link, 4));
    let image = graph.wgpu_texture("frame", &textures[0])?;
    count_up(&mut graph, image, 2)?;
    let mut pipeline = graph.compile()?;
    for (number, texture) in (1..).zip(&textures) {
        draw(link, texture, number);
        pipeline.replace_texture("frame", texture)?;
        pipeline.submit(())?;
    }
    textures.iter().for_each(|texture| album.add(texture));
    album.check([2, 4, 6, 8])
}

fn buffers_are_shared_or_copied(link: Link) -> Result<()> {
    const ADD: &str = "__global__ void add(unsigned* x, unsigned count) {
        const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < count) x[i] += i;
    }";
    let twin = |x: &mut [u32], _: u32| (0..).zip(x).for_each(|(index, x)| *x += index);
    let add = link
        .gpu()
        .kernel(crosswire::Kernel::cuda_c(ADD, "add").twin(twin))?;
    let (descriptor, mut album) = (
        words(TEXELS, wgpu::BufferUsages::COPY_SRC),
        Album::new(link, 8),
    );
    for buffer in [
        link.create_buffer(&descriptor)?,
        link.device().create_buffer(&descriptor),
    ] {
        for inline in [false, true] {
            let mut graph = link.graph();
            let x = graph.wgpu_buffer::<u32>("x", &buffer)?;
            // SAFETY: the kernel stays within the count that it is given.
            unsafe { graph.launch("add", &add, TEXELS, (x.update(), TEXELS as u32)) };
            let mut pipeline = graph.compile_with(Options::default().inline(inline))?;
            for value in [5u32, 9] {
                link.queue()
                    .write_buffer(&buffer, 0, bytemuck::cast_slice(&[value; TEXELS]));
                pipeline.submit(())?;
                album.add_buffer(&buffer);
            }
        }
    }
    album.check([5, 9].repeat(4))
}

fn wgpu_works_while_a_run_waits_at_a_gate(link: Link) -> Result<()> {
    let (texture, mut graph) = (link.create_texture(&frame())?, link.graph());
    let (image, gate) = (graph.wgpu_texture("frame", &texture)?, graph.gate("gate"));
    count_up(&mut graph, image, 1)?.after(gate);
    let mut pipeline = graph.compile_with(Options::default().inline(false))?;
    draw(link, &texture, 7);
    let started = pipeline.start(())?;

    draw(link, &link.device().create_texture(&frame()), 1);
    link.device().poll(wgpu::PollType::wait_indefinitely())?;

    started.run().open(gate)?;
    started.finish()?;
    let mut album = Album::new(link, 1);
    album.add(&texture);
    album.check([7])
}

fn wgpu_goes_on_after_a_step_fails(link: Link) -> Result<()> {
    let (texture, mut graph) = (link.create_texture(&frame())?, link.graph());
    let (image, fails) = (
        graph.wgpu_texture("frame", &texture)?,
        graph.input::<bool>("fails"),
    );
    let decide = move |run: &crosswire::Context<'_>, ()| match *run.input(fails)? {
        true => Err("it was asked to".into()),
        false => Ok(()),
    };
    let decided = graph.host("decide", (), decide).id();
    count_up(&mut graph, image, 1)?.after(decided);
    let (mut pipeline, mut album) = (graph.compile()?, Album::new(link, 1));
    draw(link, &texture, 1);
    refused(pipeline.submit(fails.set(true)), "it was asked to");
    draw(link, &texture, 2);
    pipeline.submit(fails.set(false))?;
    album.add(&texture);
    album.check([2])
}

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: crosswire_wgpu::Result<T>, words: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn what_cannot_be_shared_or_copied_is_refused_with_the_cause() -> Result<()> {
    watched(|| {
        let (link, drawn) = (software(), wgpu::TextureUsages::RENDER_ATTACHMENT);
        let depth = described(wgpu::TextureFormat::Depth32Float, drawn);
        refused(link.create_texture(&depth), "CUDA cannot map");
        let samples = wgpu::TextureDescriptor {
            sample_count: 4,
            ..frame()
        };
        refused(link.create_texture(&samples), "resolve target");
        refused(
            link.create_buffer(&words(4, wgpu::BufferUsages::MAP_READ)),
            "cannot be mapped",
        );

        let closed = link
            .device()
            .create_texture(&described(frame().format, drawn));
        for (gain, usage) in [(0, "COPY_DST"), (1, "COPY_SRC")] {
            let mut graph = link.graph();
            let image = graph.wgpu_texture("closed", &closed)?;
            count_up(&mut graph, image, gain)?;
            refused(graph.compile(), usage);
        }

        let mut graph = link.graph();
        let image = graph.wgpu_texture("frame", &link.create_texture(&frame())?)?;
        count_up(&mut graph, image, 1)?;
        let mut pipeline = graph.compile()?;
        let other = link.create_texture(&described(wgpu::TextureFormat::Rgba8Unorm, drawn))?;
        refused(pipeline.replace_texture("frame", &other), "Rgba8Unorm");
        refused(pipeline.replace_texture("farm", &other), "\"farm\"");

        let required_limits = wgpu::Limits {
            max_bind_groups: 99,
            ..Default::default()
        };
        let greedy = wgpu::DeviceDescriptor {
            required_limits,
            ..Default::default()
        };
        refused(Link::software(&greedy), "max_bind_groups");
        Ok(())
    })
}

/// The control for the other tests' silence.
#[test]
fn the_validation_layer_is_heard() -> Result<()> {
    let errors = errors_of(|| {
        // The error would fail a later run on the shared link.
        let link = Link::software(&Default::default())?;
        // SAFETY: a buffer with no size breaks a rule, but it is never used, and only lavapipe sees it.
        let _ = unsafe {
            let device = link.device().as_hal::<Vulkan>().unwrap();
            device.raw_device().create_buffer(&Default::default(), None)
        };
        Ok(())
    })?;
    assert!(
        errors
            .iter()
            .any(|error| error.contains("VUID-VkBufferCreateInfo")),
        "{errors:?}"
    );
    Ok(())
}

/// Opens a device as an engine does, with or without the hook's callback, and joins it.
fn join_an_engine(is_software: bool, is_prepared: bool) -> crosswire_wgpu::Result<Link> {
    let builder = Link::builder();
    let hook = if is_software {
        builder.software()
    } else {
        builder
    }
    .hook();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let descriptor = wgpu::DeviceDescriptor::default();
    // SAFETY: the instance lists the adapter, which has wgpu's default features and limits.
    let (adapter, (device, queue)) = unsafe {
        let adapters =
            hal::Instance::enumerate_adapters(instance.as_hal::<Vulkan>().unwrap(), None);
        let is_wanted =
            |exposed: &hal::ExposedAdapter<Vulkan>| is_software || exposed.info.vendor == 0x10de;
        let adapter =
            instance.create_adapter_from_hal(adapters.into_iter().find(is_wanted).unwrap());
        let on_vulkan = adapter.as_hal::<Vulkan>().unwrap();
        let callback = Box::new(
            |mut arguments: hal::vulkan::CreateDeviceCallbackArgs<'_, '_, '_>| {
                if is_prepared {
                    hook.prepare(&mut arguments, &on_vulkan);
                }
            },
        );
        let (features, limits) = (descriptor.required_features, &descriptor.required_limits);
        let opened = on_vulkan.open_with_callback(
            features,
            limits,
            &descriptor.memory_hints,
            Some(callback),
        );
        (
            adapter.clone(),
            adapter
                .create_device_from_hal(opened.unwrap(), &descriptor)
                .unwrap(),
        )
    };
    hook.join(&instance, &adapter, &device, &queue)
}

#[test]
fn an_engines_device_needs_the_callback_and_a_second_queue() -> Result<()> {
    watched(|| {
        refused(join_an_engine(true, false), "was not prepared");
        refused(join_an_engine(true, true), "one graphics queue");
        Ok(())
    })
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn an_engines_device_is_joined() -> Result<()> {
    watched(|| numbered_frames_are_right_while_another_thread_submits(join_an_engine(false, true)?))
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_link_without_inlining_keeps_a_kernel_in_cuda() -> Result<()> {
    let link = Link::builder()
        .without_inlining()
        .open(&Default::default())?;
    let (texture, mut graph) = (link.create_texture(&frame())?, link.graph());
    let image = graph.wgpu_texture("frame", &texture)?;
    count_up(&mut graph, image, 3)?;
    let (mut pipeline, mut album) = (graph.compile()?, Album::new(link, 2));
    assert_eq!(pipeline.plan().inlined(), 0);
    // SAFETY: nothing here destroys a handle.
    let on_vulkan = unsafe { link.device().as_hal::<Vulkan>() }.unwrap();
    assert!(!(on_vulkan.enabled_device_extensions()).contains(&c"VK_NVX_binary_import"));
    drop(on_vulkan);
    for number in 0..2 {
        draw(link, &texture, number);
        pipeline.submit(())?;
        album.add(&texture);
    }
    album.check([0, 3])
}
