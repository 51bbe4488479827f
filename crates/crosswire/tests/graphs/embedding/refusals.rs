//! An application's devices and objects that cannot work are refused, with the remedy.

use crosswire::{BorrowedBuffer, ErrorKind, Gpu, Result};
use vulkano::format::Format;
use vulkano::image::{
    ImageCreateInfo, ImageLayout, ImageTiling, ImageType, ImageUsage, SampleCount,
};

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
