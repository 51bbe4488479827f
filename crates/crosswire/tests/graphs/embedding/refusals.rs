//! An application's devices and objects that cannot work are refused, with the remedy.

use crosswire::vulkan::RawBuffer;
use crosswire::{BorrowedBuffer, ErrorKind, Gpu, Result};
use vulkano::buffer::BufferUsage;
use vulkano::format::Format;
use vulkano::image::{
    ImageCreateInfo, ImageLayout, ImageTiling, ImageType, ImageUsage, SampleCount,
};
use vulkano::{Handle, VulkanObject};

use super::application::{Application, Memory, device};
use super::objects::{COPIES, STORAGE, image_info};
use crate::common::{Programs, refused, software};
use crate::images::surfaces::{Steps, Work, words};

on_both_paths!(what_cuda_cannot_reach_says_how_to_create_it);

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
        device(false, None, Default::default()).0,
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

#[test]
fn inlining_is_left_out_when_a_device_is_created_and_not_after() {
    let needs = crosswire::vulkan::requirements();
    let mut left_out = needs.optional_extensions();
    left_out.retain(|name| !(needs.without_inlining().optional_extensions()).contains(name));
    assert_eq!(
        left_out,
        ["VK_NVX_binary_import", "VK_NVX_image_view_handle"]
    );

    let queue = device(false, None, Default::default()).0;
    let too_late = Gpu::builder().vulkano_queues(queue, []).without_inlining();
    refused(
        too_late.open(),
        &["already exists", "`vulkan::Requirements`"],
    );
}

#[test]
fn a_raw_device_that_claims_what_it_lacks_is_refused() {
    let needs = crosswire::vulkan::software_requirements();
    let claiming = |queue, extensions: &[&str], features: &[&str]| {
        // SAFETY: nothing submits to the queue, and the false claims are refused before any use.
        let opened = unsafe { Application::open_raw_claiming(queue, true, extensions, features) };
        refused(opened, &["`RawDevice::enabled`"]).to_string()
    };
    // The physical device has these, but the device was not created with them.
    let bare = device(false, None, Default::default()).0;
    let error = claiming(&bare, &needs.extensions(), &needs.features());
    assert!(error.contains("VK_KHR_push_descriptor"), "{error}");

    // No physical device has both of these.
    let sound = device(false, Some(needs), Default::default()).0;
    let error = claiming(&sound, &["VK_AMD_gcn_shader", "VK_NVX_binary_import"], &[]);
    assert!(
        error.contains("VK_AMD_gcn_shader") || error.contains("VK_NVX_binary_import"),
        "{error}"
    );
    let supported = sound.device().physical_device().supported_features();
    let is_lacking = |&feature: &&str| supported.into_iter().any(|one| one == (feature, false));
    let lacking = needs
        .optional_features()
        .into_iter()
        .find(is_lacking)
        .unwrap();
    assert!(claiming(&sound, &[], &[lacking]).contains(lacking));
}

#[test]
fn under_validation_twins_refuse_what_cuda_could_not_map() -> Result<()> {
    for validate in [true, false] {
        let app = Application::exporting(validate);
        let (steps, mut graph) = (Steps::new(&app.gpu)?, app.gpu.graph());
        let (image, image_slot) = graph.borrow_image("image", words());
        let (x, buffer_slot) = graph.borrow_buffer::<u32>("x", 64);
        steps.kernel(&mut graph, Work::Ramp, image, 1u32);
        Programs::new(&app.gpu)?.stir_in_kernel(&mut graph, x, 1);
        let pipeline = graph.compile()?;
        let run = |image_memory, buffer_memory| {
            let (image, _) = app.image(image_info(ImageUsage::STORAGE), image_memory);
            app.paint(&image, 0);
            let buffer = app.lend(&app.buffer(64, STORAGE, buffer_memory).0)?;
            let lent = (
                image_slot.set(&app.lend_image(&image)?),
                buffer_slot.set(&buffer),
            );
            pipeline.submit(lent)?.wait()
        };
        run(Memory::Shared, Memory::Shared)?;
        for result in [
            run(Memory::Private, Memory::Shared),
            run(Memory::Shared, Memory::Mapped),
        ] {
            match validate {
                true => drop(refused(result, &["\"theirs\"", "export_handle_types"])),
                false => result?,
            }
        }
    }
    Ok(())
}

#[test]
fn a_raw_buffer_that_twins_cannot_reach_is_told_what_it_lacks() -> Result<()> {
    let app = Application::beside(&software());
    let (programs, mut graph) = (Programs::new(&app.gpu)?, app.gpu.graph());
    let (x, slot) = graph.borrow_buffer::<u32>("x", 64);
    programs.stir_in_kernel(&mut graph, x, 1);
    let pipeline = graph.compile()?;
    let (buffer, memory) = app.buffer(64, BufferUsage::STORAGE_BUFFER, Memory::Shared);
    let usage = ash::vk::BufferUsageFlags::STORAGE_BUFFER.as_raw();
    let raw = RawBuffer::new(buffer.buffer().handle().as_raw(), buffer.size(), usage);
    for (raw, remedy) in [
        (raw, "`RawMemory`"),
        (raw.memory(memory), "both transfer usages"),
    ] {
        // SAFETY: the handles are as described, and outlive the wrapper.
        let lent = unsafe { app.gpu.wrap_raw_buffer("theirs", &raw) }?;
        refused(pipeline.submit(slot.set(&lent)), &["\"theirs\"", remedy]);
    }
    Ok(())
}
