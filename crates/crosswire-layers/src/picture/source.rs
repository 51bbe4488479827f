//! Where pictures come from: an image, frames in a buffer, or photographs from the host.

use crosswire::{Buffer, Graph, Image, Input};

use super::format::picture_count;
use super::framing::Placement;
use super::{Framing, Photo};
use crate::Result;
use crate::check::{elements, invalid, rows};

/// A picture takes one workgroup along a dispatch's third axis, and Vulkan promises this many.
const MAX_COUNT: usize = 65_535;

/// A framed batch of up to 65,535 pictures in a graph, which [`ImageToTensor`](super::ImageToTensor) reads.
#[derive(Clone, Copy, Debug)]
pub struct Pictures {
    pub(super) pixels: Pixels,
    pub(super) placements: Buffer<Placement>,
    /// The most rows that any picture's window has.
    pub(super) rows: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Pixels {
    Buffer(Buffer<u32>),
    Image(Image),
}

impl Pictures {
    /// A 2D image, or each layer of an array. Its format is unsigned normalised, sRGB,
    /// floating-point or depth. Values are read as stored: sRGB keeps its curve, BGRA is put in
    /// RGBA order, and depth is the first channel.
    pub fn image(graph: &mut Graph, name: &str, image: Image, framing: Framing) -> Result<Self> {
        let (count, [width, height, _]) = (
            picture_count(name, image)?,
            image.size().map(|n| n as usize),
        );
        elements(name, &[count, height, width])?;
        Self::uniform(
            graph,
            name,
            Pixels::Image(image),
            count,
            [width, height],
            framing,
        )
    }

    /// Frames of one `size`, end to end in a buffer. A pixel is RGBA8, red in the lowest byte.
    pub fn frames(
        graph: &mut Graph,
        name: &str,
        pixels: Buffer<u32>,
        size: [usize; 2],
        framing: Framing,
    ) -> Result<Self> {
        let count = rows(
            name,
            "the buffer of frames",
            pixels.len(),
            elements(name, &size)?,
        )?;
        Self::uniform(graph, name, Pixels::Buffer(pixels), count, size, framing)
    }

    fn uniform(
        graph: &mut Graph,
        name: &str,
        pixels: Pixels,
        count: usize,
        size: [usize; 2],
        framing: Framing,
    ) -> Result<Self> {
        check_count(name, count)?;
        let placement = framing.place(size);
        let placed = |index: usize| Placement {
            start: (index * size[0] * size[1]) as u32,
            ..placement
        };
        let placements: Vec<_> = (0..count).map(placed).collect();
        let placements = graph
            .gpu()
            .persistent_from(format!("{name} placements"), &placements)?;
        let placements = graph.import(&placements);
        Ok(Self {
            pixels,
            placements,
            rows: placement.size[1] as usize,
        })
    }

    /// Up to `count` photographs a run, each of any size, made by [`Framing::photo`] and given
    /// through the returned input. Places that a run leaves empty are black.
    pub fn photos(
        graph: &mut Graph,
        name: &str,
        count: usize,
        framing: Framing,
    ) -> Result<(Self, Input<Vec<Photo>>)> {
        check_count(name, count)?;
        let [width, height] = framing.slot();
        let slot_len = width * height;
        let pixels = graph.buffer::<u32>(name, elements(name, &[count, height, width])?);
        let placements = graph.buffer::<Placement>(format!("{name} placements"), count);
        let input = graph.input::<Vec<Photo>>(name);
        let label = name.to_owned();
        let arguments = (pixels.write(), placements.write());
        graph.host(
            format!("upload {name}"),
            arguments,
            move |context, (pixels, placements)| {
                let photos = context.input(input)?;
                if photos.len() > count {
                    return Err(invalid(
                        &label,
                        format!("{} photographs were given for {count} places", photos.len()),
                    )
                    .into());
                }
                placements.fill(Placement::default());
                for (index, photo) in photos.iter().enumerate() {
                    if photo.pixels.len() > slot_len || photo.placement.size[1] as usize > height {
                        return Err(invalid(
                            &label,
                            format!("photograph {index} was made by another framing"),
                        )
                        .into());
                    }
                    let start = index * slot_len;
                    pixels[start..][..photo.pixels.len()].copy_from_slice(&photo.pixels);
                    placements[index] = Placement {
                        start: start as u32,
                        ..photo.placement
                    };
                }
                Ok(())
            },
        );
        let pixels = Pixels::Buffer(pixels);
        Ok((
            Self {
                pixels,
                placements,
                rows: height,
            },
            input,
        ))
    }

    /// How many pictures the batch has room for.
    pub fn count(&self) -> usize {
        self.placements.len()
    }
}

fn check_count(name: &str, count: usize) -> Result<()> {
    if count > MAX_COUNT {
        let problem = format!("{count} pictures exceed the limit of {MAX_COUNT} in one batch");
        return Err(invalid(name, problem));
    }
    Ok(())
}
