//! Photographs as phones and editors save them, and files that are not photographs.

use std::fs::File;

use image::codecs::{jpeg::JpegEncoder, png::PngEncoder, webp::WebPEncoder};
use image::{DynamicImage, ImageEncoder, ImageFormat, RgbImage};
use tiff::encoder::TiffEncoder;
use tiff::encoder::colortype::{CMYK8, ColorType, RGB8};
use tiff::tags::Tag;

use crate::support::{Folder, cosine, picture};

fn tagged(mut encoder: impl ImageEncoder, image: &DynamicImage, orientation: u8) {
    let exif = [
        &b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"[..],
        &[orientation],
        &[0; 7],
    ];
    encoder.set_exif_metadata(exif.concat()).unwrap();
    image.write_with_encoder(encoder).unwrap();
}

/// A JPEG with an Exif orientation tag.
fn jpeg(image: &DynamicImage, orientation: u8) -> Vec<u8> {
    let mut bytes = Vec::new();
    tagged(
        JpegEncoder::new_with_quality(&mut bytes, 100),
        image,
        orientation,
    );
    bytes
}

fn write_tiff<C: ColorType<Inner = u8>>(
    file: File,
    size: (u32, u32),
    orientation: u16,
    samples: &[u8],
) {
    let mut encoder = TiffEncoder::new(file).unwrap();
    let mut image = encoder.new_image::<C>(size.0, size.1).unwrap();
    image
        .encoder()
        .write_tag(Tag::Orientation, orientation)
        .unwrap();
    image.write_data(samples).unwrap();
}

/// Every file embeds nearly as the first does.
#[track_caller]
fn assert_alike(folder: &Folder, names: &[&str]) {
    let run = folder.run(&format!(
        "embed model --software --json {}",
        names.join(" ")
    ));
    let embeddings = run.expect(0, &[]).embeddings();
    assert_eq!(embeddings.len(), names.len());
    for (name, embedding) in &embeddings {
        let cosine = cosine(embedding, &embeddings[0].1);
        assert!(cosine > 0.9995, "{name}: {cosine}");
    }
}

#[test]
fn every_orientation_tag_is_undone() {
    let folder = Folder::with_dinov2();
    let upright = DynamicImage::from(picture(96, 64, 0.0));
    let (left, right) = (upright.rotate270(), upright.rotate90());
    let stored = [
        upright.clone(),
        upright.fliph(),
        upright.rotate180(),
        upright.flipv(),
        right.fliph(),
        left.clone(),
        left.fliph(),
        right,
    ];
    let names = [
        "1.JPG", "2.jpeg", "3.Jpg", "4", "5.png", "6.jpg", "7.jpg", "8.jpg",
    ];
    for ((tag, image), name) in (1..).zip(&stored).zip(names) {
        folder.write(name, &jpeg(image, tag));
    }
    assert_alike(&folder, &names);

    let (turned, create) = (&stored[5], |name| File::create(folder.path(name)).unwrap());
    tagged(PngEncoder::new(create("6.png")), turned, 6);
    tagged(WebPEncoder::new_lossless(create("6.webp")), turned, 6);
    write_tiff::<RGB8>(create("6.tif"), (64, 96), 6, turned.as_bytes());
    assert_alike(&folder, &["1.JPG", "6.png", "6.webp", "6.tif"]);

    folder.write("untagged.jpg", &jpeg(&stored[5], 1));
    let control = folder
        .run("embed model --software --json 1.JPG untagged.jpg")
        .embeddings();
    assert!(cosine(&control[0].1, &control[1].1) < 0.999);
}

#[test]
fn every_colour_type_and_format_gives_the_same_picture() {
    let folder = Folder::with_dinov2();
    let grey = DynamicImage::from(DynamicImage::from(picture(60, 45, 0.0)).into_luma8());
    let files: [(&str, DynamicImage); 10] = [
        ("rgb.png", grey.to_rgb8().into()),
        ("grey.PNG", grey.clone()),
        ("grey-alpha.png", grey.to_luma_alpha8().into()),
        ("grey16.png", grey.to_luma16().into()),
        ("rgba16.png", grey.to_rgba16().into()),
        ("grey.jpg", grey.clone()),
        ("rgba.webp", grey.to_rgba8().into()),
        ("palette.gif", grey.to_rgba8().into()),
        ("rgb.bmp", grey.to_rgb8().into()),
        ("rgb16.tiff", grey.to_rgb16().into()),
    ];
    for (name, image) in &files {
        image.save(folder.path(name)).unwrap();
    }
    assert_alike(&folder, &files.map(|(name, _)| name));
}

#[test]
fn palettes_and_inks_give_their_colours() {
    let folder = Folder::with_dinov2();
    let create = |name| File::create(folder.path(name)).unwrap();
    let palette = [[250, 20, 20], [10, 200, 90], [30, 30, 240]];
    let indices = Vec::from_iter((0..30 * 30).map(|i| (i % 30 / 10) as u8));
    let colours = || indices.iter().map(|&index| palette[usize::from(index)]);
    let rgb = RgbImage::from_raw(30, 30, colours().flatten().collect());
    rgb.unwrap().save(folder.path("rgb.png")).unwrap();

    let mut encoder = png::Encoder::new(create("palette.png"), 30, 30);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(palette.as_flattened());
    encoder.set_trns(&[0, 128][..]);
    encoder
        .write_header()
        .unwrap()
        .write_image_data(&indices)
        .unwrap();
    let inks = Vec::from_iter(colours().flat_map(|[red, green, blue]| [!red, !green, !blue, 0]));
    write_tiff::<CMYK8>(create("cmyk.tif"), (30, 30), 1, &inks);
    assert_alike(&folder, &["rgb.png", "palette.png", "cmyk.tif"]);
}

#[test]
fn jpegs_from_editors_and_print_shops_give_the_same_picture() {
    use jpeg_encoder::{ColorType, Encoder};

    let folder = Folder::with_dinov2();
    let rgb = picture(96, 64, 0.0);
    // A little black ink, so that a decoder which ignores or inverts it gives another picture.
    let (black, white) = (40, 215);
    let inks = Vec::from_iter(rgb.pixels().flat_map(|pixel| {
        let [red, green, blue] = pixel.0;
        [!red, !green, !blue, black]
    }));
    let darkened = rgb
        .iter()
        .map(|&value| (u16::from(value) * white / 255) as u8);
    let rgb = RgbImage::from_raw(96, 64, darkened.collect()).unwrap();
    rgb.save(folder.path("rgb.png")).unwrap();

    let mut names = vec!["rgb.png"];
    for (name, colour, samples, progressive) in [
        ("progressive.jpg", ColorType::Rgb, rgb.as_raw(), true),
        ("cmyk.jpg", ColorType::Cmyk, &inks, false),
        ("cmyk-progressive.jpg", ColorType::Cmyk, &inks, true),
        ("ycck.jpg", ColorType::CmykAsYcck, &inks, false),
    ] {
        let mut encoder = Encoder::new_file(folder.path(name), 100).unwrap();
        encoder.set_progressive(progressive);
        encoder.encode(samples, 96, 64, colour).unwrap();
        names.push(name);
    }
    assert_alike(&folder, &names);
}

#[test]
fn any_size_fits() {
    let folder = Folder::with_dinov2();
    // As RGBA, the last is more than the 128 MiB that software Vulkan binds.
    let sizes = [
        ("dot", 1, 1),
        ("wide", 30_000, 1),
        ("tall", 2, 30_000),
        ("huge", 6400, 5400),
    ];
    for (name, width, height) in sizes {
        let pixels = [200, 90, 30].repeat(width * height);
        let image = RgbImage::from_raw(width as u32, height as u32, pixels).unwrap();
        image
            .save_with_format(folder.path(name), ImageFormat::Tiff)
            .unwrap();
    }
    assert_alike(&folder, &sizes.map(|(name, ..)| name));
}

#[test]
fn bad_files_are_reported_and_the_rest_are_done() {
    let folder = Folder::with_dinov2();
    let whole = jpeg(&picture(64, 64, 0.0).into(), 1);
    folder.write("good.jpg", &whole);
    folder.write("cut.jpg", &whole[..whole.len() * 3 / 4]);
    folder.write("cut.png", b"\x89PNG\r\n\x1a\n\0\0");
    folder.write("empty.png", b"");
    folder.write("notes.png", b"not a picture");
    folder.write("phone.HEIC", b"\0\0\0\x18ftypheic\0\0\0\0");
    let files = "cut.jpg good.jpg cut.png empty.png notes.png phone.HEIC gone.png model good.jpg";
    let run = folder.run(&format!(
        "embed model --software --json --heatmap out.png {files}"
    ));
    let causes = [
        "cut.jpg: the JPEG is cut short",
        "cut.png: could not be decoded",
        "empty.png: the file is empty",
        "notes.png: not a PNG",
        "phone.HEIC: HEIC",
        "error: gone.png: ",
        "error: model: ",
        "7 of 9 images failed",
    ];
    let embeddings = run.expect(1, &causes).embeddings();
    assert!(embeddings.len() == 2 && embeddings[0] == embeddings[1]);
    assert_eq!(
        image::image_dimensions(folder.path("out.png")).unwrap(),
        (896, 448)
    );
}
