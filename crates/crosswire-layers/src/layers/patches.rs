//! From pictures to tokens, and from tokens to one vector a picture.

use crosswire::{Buffer, Graph};

use super::{Layers, Linear};
use crate::check::{elements, invalid, rows};
use crate::{Float, Result};

/// The weights that turn pictures into a vision transformer's tokens.
#[derive(Clone, Copy, Debug)]
pub struct PatchEmbedding<T: Float> {
    projection: Linear<T>,
    positions: Buffer<T>,
    patch: usize,
}

impl<T: Float> PatchEmbedding<T> {
    /// For square patches of `patch` pixels a side.
    ///
    /// `projection` is the convolution as a linear layer, with `channels × patch × patch` inputs.
    /// It may have more, which are fed zeros: padding to a multiple of 8 makes it faster.
    /// `positions` has one row a token. Rows beyond the number of patches come first and are
    /// tokens as they stand, such as a class token with its position added.
    pub fn new(projection: Linear<T>, positions: Buffer<T>, patch: usize) -> Self {
        Self {
            projection,
            positions,
            patch,
        }
    }
}

impl<T: Float> Layers<T> {
    /// Turns NCHW pictures, each of `shape` (channels, height, width), into a residual stream of
    /// `pictures × tokens` rows. Pixels past the last whole patch are left out.
    pub fn patch_embedding(
        &self,
        graph: &mut Graph,
        name: &str,
        pixels: Buffer<T>,
        shape: [usize; 3],
        embedding: PatchEmbedding<T>,
    ) -> Result<Buffer<f32>> {
        let PatchEmbedding {
            projection,
            positions,
            patch,
        } = embedding;
        let [channels, height, width] = shape;
        let pictures = rows(name, "the pictures", pixels.len(), elements(name, &shape)?)?;
        if patch == 0 || patch > height.min(width) {
            return Err(invalid(
                name,
                format!("patches of {patch} do not fit {width}x{height} pixels"),
            ));
        }
        let (row_len, needed) = (projection.inputs, channels * patch * patch);
        if row_len < needed {
            return Err(invalid(
                name,
                format!("the projection has {row_len} inputs, but needs {needed}"),
            ));
        }
        let patches = (height / patch) * (width / patch);
        let outputs = rows(name, "the weight", projection.weight.len(), row_len)?;
        let tokens = rows(name, "the positions", positions.len(), outputs)?;
        if tokens < patches {
            return Err(invalid(
                name,
                format!("there are {tokens} positions for {patches} patches"),
            ));
        }
        let unfolded_len = elements(name, &[pictures, patches, row_len])?;
        let stream_len = elements(name, &[pictures, positions.len()])?;

        let step = format!("{name} unfold");
        let unfolded = graph.buffer::<T>(&step, unfolded_len);
        let [count, row_len, c, h, w, patch] =
            [unfolded_len, row_len, channels, height, width, patch].map(|n| n as u32);
        let arguments = (
            pixels.read(),
            unfolded.write(),
            count,
            row_len,
            c,
            h,
            w,
            patch,
        );
        // SAFETY: the kernel writes `count` elements, and reads only within whole patches of the
        // pictures that `count` was derived from.
        unsafe { graph.launch(&step, &self.unfold, unfolded_len, arguments) };

        let projected = self.linear(graph, &format!("{name} projection"), unfolded, projection)?;

        let stream = graph.buffer::<f32>(name, stream_len);
        let [count, total, leading] =
            [stream_len, positions.len(), (tokens - patches) * outputs].map(|n| n as u32);
        let arguments = (
            projected.read(),
            positions.read(),
            stream.write(),
            count,
            total,
            leading,
        );
        // SAFETY: for each picture the kernel writes `total` elements, reads as many positions,
        // and reads `total - leading` of `projected`, which has that many a picture.
        unsafe {
            graph.launch(
                format!("{name} positions"),
                &self.add_positions,
                stream_len,
                arguments,
            )
        };
        Ok(stream)
    }

    /// Gathers, as `f32`, the first of every `tokens` rows of `width`: each picture's class token.
    pub fn class_tokens(
        &self,
        graph: &mut Graph,
        name: &str,
        x: Buffer<T>,
        tokens: usize,
        width: usize,
    ) -> Result<Buffer<f32>> {
        let total = elements(name, &[tokens, width])?;
        let count = rows(name, "the input", x.len(), total)? * width;
        let y = graph.buffer::<f32>(name, count);
        let arguments = (
            x.read(),
            y.write(),
            count as u32,
            width as u32,
            total as u32,
        );
        // SAFETY: the kernel writes `count` elements and reads `width <= total` of each group of
        // `total`, of which `x` has `count / width`.
        unsafe { graph.launch(name, &self.first_rows, count, arguments) };
        Ok(y)
    }
}

#[expect(
    clippy::too_many_arguments,
    reason = "a twin has its kernel's parameters"
)]
pub(super) fn unfold<T: Float>(
    pixels: &[T],
    rows: &mut [T],
    _count: u32,
    row_len: u32,
    channels: u32,
    height: u32,
    width: u32,
    patch: u32,
) {
    let [row_len, channels, height, width, patch] =
        [row_len, channels, height, width, patch].map(|n| n as usize);
    let (across, down) = (width / patch, height / patch);
    rows.fill(T::zeroed());
    for (index, row) in rows.chunks_exact_mut(row_len).enumerate() {
        let picture = &pixels[index / (across * down) * channels * height * width..];
        let corner = &picture[(index / across % down * width + index % across) * patch..];
        for (line, dst) in row
            .chunks_exact_mut(patch)
            .take(channels * patch)
            .enumerate()
        {
            dst.copy_from_slice(&corner[(line / patch * height + line % patch) * width..][..patch]);
        }
    }
}

pub(super) fn add_positions<T: Float>(
    patches: &[T],
    positions: &[T],
    tokens: &mut [f32],
    _count: u32,
    total: u32,
    leading: u32,
) {
    let (total, leading) = (total as usize, leading as usize);
    for (tokens, patches) in tokens
        .chunks_exact_mut(total)
        .zip(patches.chunks_exact(total - leading))
    {
        T::widen(positions, tokens);
        for (token, patch) in tokens[leading..].iter_mut().zip(T::widened(patches)) {
            *token += patch;
        }
    }
}

pub(super) fn first_rows<T: Float>(x: &[T], y: &mut [f32], _count: u32, width: u32, total: u32) {
    for (x, y) in x
        .chunks_exact(total as usize)
        .zip(y.chunks_exact_mut(width as usize))
    {
        T::widen(&x[..y.len()], y);
    }
}
