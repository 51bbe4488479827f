//! Between images and tensors, checked against texels that the test encodes itself.

use crosswire::{Format, Gpu, Graph, Image, ImageDesc, bf16, f16};
use crosswire_layers::{Filter, Float, Framing, ImageToTensor, Layout, Pictures, TensorToImage};

use crate::support::{assert_close, assert_refused, constant, evaluate};

const SIZE: [usize; 2] = [5, 3];
const LAYERS: usize = 3;
const FORMATS: [Format; 11] = {
    use Format::*;
    [
        R8Unorm,
        Rg8Unorm,
        Rgba8Unorm,
        Rgba8Srgb,
        Bgra8Unorm,
        Bgra8Srgb,
        Rgba16Unorm,
        Rgba16Float,
        R32Float,
        Depth16Unorm,
        Depth32Float,
    ]
};

/// NHWC values on the 8-bit grid. Colour formats that hold floats get some outside 0 to 1.
fn values(format: Format) -> Vec<f32> {
    let len = LAYERS * SIZE[0] * SIZE[1] * format.channels() as usize;
    let stretch = if matches!(format, Format::Rgba16Float | Format::R32Float) {
        -4.0
    } else {
        1.0
    };
    (0..len)
        .map(|i| (i * 37 % 256) as f32 / 255.0 * stretch)
        .collect()
}

fn texels(format: Format) -> Vec<u8> {
    let mut values = values(format);
    if matches!(format, Format::Bgra8Unorm | Format::Bgra8Srgb) {
        values.chunks_mut(4).for_each(|texel| texel.swap(0, 2));
    }
    let encode = |value: f32| match format.bits() {
        8 => vec![(value * 255.0).round() as u8],
        16 if format == Format::Rgba16Float => f16::from_f32(value).to_le_bytes().into(),
        16 => ((value * 65535.0).round() as u16).to_le_bytes().into(),
        _ => value.to_le_bytes().into(),
    };
    values.into_iter().flat_map(encode).collect()
}

fn image(graph: &mut Graph, format: Format) -> Image {
    graph.image(
        "image",
        ImageDesc::new(format, SIZE[0] as u32, SIZE[1] as u32).layers(LAYERS as u32),
    )
}

fn read_back(graph: &mut Graph, image: Image) -> crosswire_layers::Result<crosswire::Buffer<f32>> {
    let ([width, height, _], to_tensor) = (image.size(), ImageToTensor::new);
    let size = [width as usize, height as usize];
    let to_tensor = match image.desc().format().channels() {
        1 => to_tensor(size).normalise([0.0], [1.0]),
        2 => to_tensor(size).normalise([0.0; 2], [1.0; 2]),
        _ => to_tensor(size).normalise([0.0; 4], [1.0; 4]),
    };
    let pictures = Pictures::image(graph, "pictures", image, Framing::whole(size))?;
    to_tensor
        .layout(Layout::Nhwc)
        .apply(graph, "tensor", pictures)
}

fn every_format_goes_both_ways(gpu: &Gpu) {
    for format in FORMATS {
        let read = evaluate(gpu, |graph| {
            let (texels, image) = (
                graph.import(&gpu.persistent_from("texels", &texels(format))?),
                image(graph, format),
            );
            graph.copy("fill", texels, image);
            read_back(graph, image)
        });
        assert_close(&format!("from {format:?}"), &read, &values(format), 0.001);

        let to_image = TensorToImage::new(SIZE).layout(Layout::Nhwc);
        let to_image = match format.channels() {
            1 => to_image.denormalise([0.0], [1.0]),
            2 => to_image.denormalise([0.0; 2], [1.0; 2]),
            _ => to_image.denormalise([0.0; 4], [1.0; 4]),
        };
        let written = evaluate(gpu, |graph| {
            let (tensor, image) = (
                constant::<f32>(gpu, graph, &values(format)),
                image(graph, format),
            );
            to_image.apply(graph, "to image", tensor, image)?;
            read_back(graph, image)
        });
        assert_close(&format!("to {format:?}"), &written, &read, 0.001);
    }
}

/// Three grey values, an odd number, become six RGBA texels.
fn grey_is_stretched_and_denormalised<T: Float>(gpu: &Gpu) {
    for (filter, greys) in [
        (Filter::Nearest, [1.0, 1.0, 9.0, 9.0, 5.0, 5.0]),
        (Filter::Bilinear, [1.0, 3.0, 7.0, 8.0, 6.0, 5.0]),
    ] {
        let found = evaluate(gpu, |graph| {
            let tensor = constant::<T>(gpu, graph, &[0.0, 4.0, 2.0]);
            let image = graph.image("image", ImageDesc::new(Format::Rgba32Float, 6, 1));
            TensorToImage::new([3, 1])
                .filter(filter)
                .denormalise([1.0], [2.0])
                .apply(graph, "to image", tensor, image)?;
            read_back(graph, image)
        });
        assert_close(
            &format!("{filter:?}"),
            &found,
            greys.map(|grey| [grey, grey, grey, 1.0]).as_flattened(),
            1e-5,
        );
    }
}

fn check_all(gpu: &Gpu) {
    every_format_goes_both_ways(gpu);
    grey_is_stretched_and_denormalised::<f16>(gpu);
    grey_is_stretched_and_denormalised::<bf16>(gpu);
}

#[test]
fn images_and_tensors_convert_in_software() {
    check_all(&Gpu::software().unwrap());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn images_and_tensors_convert_on_the_gpu() {
    check_all(&Gpu::open().unwrap());
}

#[test]
fn images_that_hold_no_pictures_are_refused() {
    let graph = &mut Gpu::software().unwrap().graph();
    let integers = image(graph, Format::R8Uint);
    assert_refused(read_back(graph, integers), &["R8Uint"]);
    let volume = graph.image("volume", ImageDesc::new(Format::R8Unorm, 2, 2).depth(1));
    assert_refused(read_back(graph, volume), &["use layers"]);
    let (tensor, image) = (
        graph.buffer::<f32>("tensor", 45),
        image(graph, Format::Rgba8Unorm),
    );
    assert_refused(
        TensorToImage::new(SIZE).apply(graph, "to image", tensor, image),
        &["has 45", "needs 135"],
    );
}

#[test]
fn a_pixel_that_is_not_a_number_stays_so_in_bf16() {
    let gpu = Gpu::software().unwrap();
    let mut graph = gpu.graph();
    // The first is the one that NVIDIA's arithmetic makes. Rounding it up would carry into the sign.
    let texels = gpu
        .persistent_from("texels", &[0x7fff_ffffu32, 0xffff_ffff])
        .unwrap();
    let texels = graph.import(&texels);
    let image = graph.image("image", ImageDesc::new(Format::R32Float, 2, 1));
    graph.copy("fill", texels, image);
    let pictures = Pictures::image(&mut graph, "pictures", image, Framing::whole([2, 1])).unwrap();
    let to_tensor = ImageToTensor::new([2, 1])
        .filter(Filter::Nearest)
        .normalise([0.0], [1.0]);
    let tensor = to_tensor
        .apply::<bf16>(&mut graph, "tensor", pictures)
        .unwrap();
    let output = graph.output(tensor);
    let found = graph
        .compile()
        .unwrap()
        .submit(())
        .unwrap()
        .read(output)
        .unwrap();
    assert!(found.iter().all(|value| value.is_nan()), "{found:?}");
}

#[test]
fn a_batch_past_the_limit_is_refused() {
    let graph = &mut Gpu::software().unwrap().graph();
    let (frames, framing) = (graph.buffer("frames", 65_536), Framing::whole([1, 1]));
    assert_refused(
        Pictures::frames(graph, "frames", frames, [1, 1], framing),
        &["65536 pictures", "65535"],
    );
    assert_refused(
        Pictures::photos(graph, "photos", 65_536, framing),
        &["65536 pictures"],
    );
}
