//! A pass's matrix products: fused kernels for a few rows, cuBLASLt for more, piece by piece.

use crosswire::{Buffer, ByValue};

use super::builder::{Builder, blocks};
use super::tensors::Linear;
use super::twins::Projection;
use crate::blas::{self, Epilogue, Matrices};
use crate::streaming::residency::{Location, Piece};
use crate::{Float, Norm, Result};

/// Rows that the kernels of project.cu take, and the rows of weights in each of their blocks.
const FEW_ROWS: usize = 8;
const BLOCK_OUTPUTS: usize = 16;

/// One piece of a linear layer, ready to multiply.
struct Part<T: Float> {
    name: String,
    weights: Buffer<T>,
    bias: Option<Buffer<T>>,
    first: usize,
    outputs: usize,
    inputs: usize,
    /// No step writes the weights, so a kernel may read them before the previous one has finished.
    constant: bool,
}

/// A result from a piece's first column on. Only the first piece may discard what it holds.
fn columns<U: Float>(out: Buffer<U>, first: usize) -> crosswire::Write<U> {
    if first == 0 {
        out.write()
    } else {
        out.slice(first..).update()
    }
}

impl<T: Float> Builder<'_, T> {
    /// `linear(rms_norm(x))`, in `f32`.
    pub fn project_normed(
        &mut self,
        name: &str,
        x: Buffer<f32>,
        norm: usize,
        linear: Linear,
    ) -> Result<Buffer<f32>> {
        let (rows, gain) = (x.len() / self.model.width, self.supply.vector(norm));
        let stride = self.engine.weights.tensors.matrices[linear.matrix].rows;
        let out = self.graph.buffer::<f32>(name, rows * stride);
        let normed = self.norm_for_blas(name, x, gain)?;
        for (index, piece) in self.supply.matrices.pieces(linear.matrix) {
            let part = self.part(name, linear, index, piece);
            let columns = columns(out, part.first);
            if let Some(normed) = normed {
                self.product_into(&part, normed, out, columns, false);
                continue;
            }
            let arguments = (
                part.weights.read(),
                x.read(),
                gain.read(),
                part.bias.map(Buffer::read),
                columns,
            );
            // SAFETY: `x` has `rows` of the matrix's width, like the gain, and so has `out` of its height.
            unsafe {
                self.fused(
                    &part,
                    &self.engine.kernels.project_normed,
                    arguments,
                    rows,
                    stride,
                )
            };
        }
        Ok(out)
    }

    /// SwiGLU of `linear(rms_norm(x))`.
    pub fn project_gated(
        &mut self,
        name: &str,
        x: Buffer<f32>,
        norm: usize,
        linear: Linear,
    ) -> Result<Buffer<T>> {
        let (rows, gain, stride) = (
            x.len() / self.model.width,
            self.supply.vector(norm),
            self.model.mlp_width,
        );
        let out = self.graph.buffer::<T>(name, rows * stride);
        let normed = self.norm_for_blas(name, x, gain)?;
        let kernels = &self.engine.kernels;
        for (index, piece) in self.supply.matrices.pieces(linear.matrix) {
            let part = self.part(name, linear, index, piece);
            let (columns, bias) = (columns(out, part.first / 2), part.bias.map(Buffer::read));
            if let Some(normed) = normed {
                let pairs = self
                    .graph
                    .buffer::<T>(format!("{} pairs", part.name), rows * part.outputs);
                self.product(&part, normed, pairs, false);
                let arguments = (
                    pairs.read(),
                    bias,
                    columns,
                    (part.outputs / 2) as u32,
                    stride as u32,
                );
                // SAFETY: a block turns one row of pairs into this piece's columns of one row of `out`.
                unsafe {
                    self.launch(
                        &format!("{} SwiGLU", part.name),
                        &kernels.place_gated,
                        blocks(rows),
                        arguments,
                    )
                };
            } else {
                let arguments = (part.weights.read(), x.read(), gain.read(), bias, columns);
                // SAFETY: as in `project_normed`, with one column of `out` for two rows of weights.
                unsafe { self.fused(&part, &kernels.project_gated, arguments, rows, stride) };
            }
        }
        Ok(out)
    }

    /// `stream += linear(x)`.
    pub fn project_residual(
        &mut self,
        name: &str,
        x: Buffer<T>,
        linear: Linear,
        stream: Buffer<f32>,
    ) {
        let (rows, stride) = (stream.len() / self.model.width, self.model.width);
        for (index, piece) in self.supply.matrices.pieces(linear.matrix) {
            let part = self.part(name, linear, index, piece);
            let columns = stream.slice(part.first..).update();
            if rows > FEW_ROWS {
                self.product_into(&part, x, stream, columns, true);
                continue;
            }
            let arguments = (
                part.weights.read(),
                x.read(),
                part.bias.map(Buffer::read),
                columns,
            );
            // SAFETY: `x` has `rows` of the matrix's width, and the stream of its height.
            unsafe {
                self.fused(
                    &part,
                    &self.engine.kernels.project_residual,
                    arguments,
                    rows,
                    stride,
                )
            };
        }
    }

    fn part(&mut self, name: &str, linear: Linear, index: usize, piece: &Piece) -> Part<T> {
        let name = match piece.rows.start {
            0 => name.into(),
            first => format!("{name} from row {first}"),
        };
        Part {
            weights: self.supply.matrices.fetch(&mut self.graph, &name, index),
            bias: linear
                .bias
                .map(|bias| self.supply.vector(bias).slice(piece.rows.clone())),
            first: piece.rows.start,
            outputs: piece.rows.len(),
            inputs: piece.weights / piece.rows.len(),
            constant: piece.location == Location::Gpu && piece.packed.is_none(),
            name,
        }
    }

    /// The normalised rows, if there are too many for the fused kernels.
    fn norm_for_blas(
        &mut self,
        name: &str,
        x: Buffer<f32>,
        gain: Buffer<T>,
    ) -> Result<Option<Buffer<T>>> {
        if x.len() <= FEW_ROWS * gain.len() {
            return Ok(None);
        }
        let norm = Norm::rms(gain, self.model.epsilon);
        self.engine
            .layers()?
            .norm_stream(&mut self.graph, &format!("{name} norm"), x, norm)
            .map(Some)
    }

    /// Launches a kernel of project.cu.
    ///
    /// # Safety
    ///
    /// The arguments are the kernel's buffers, for `rows` of this part and results `stride` apart.
    unsafe fn fused(
        &mut self,
        part: &Part<T>,
        kernel: &crosswire::CompiledKernel,
        buffers: impl crosswire::Args,
        rows: usize,
        stride: usize,
    ) {
        let [rows, inputs, outputs, stride] =
            [rows, part.inputs, part.outputs, stride].map(|count| count as u32);
        let projection = ByValue(Projection {
            rows,
            inputs,
            outputs,
            stride,
            epsilon: self.model.epsilon,
        });
        let size = blocks(part.outputs.div_ceil(BLOCK_OUTPUTS));
        // SAFETY: the caller vouches for the buffers, and the kernel clamps its last block's rows.
        let step = unsafe {
            self.graph
                .launch(&part.name, kernel, size, (buffers, projection))
        }
        .inline(false);
        if part.constant {
            // SAFETY: before it awaits the previous kernel, it reads only weights that no step writes.
            unsafe { step.overlap() };
        }
    }

    /// Stores a part's product in its `columns` of `out`, or adds it to them.
    fn product_into(
        &mut self,
        part: &Part<T>,
        x: Buffer<T>,
        out: Buffer<f32>,
        columns: crosswire::Write<f32>,
        accumulate: bool,
    ) {
        let rows = x.len() / part.inputs;
        let stride = out.len() / rows;
        if part.outputs == stride && part.bias.is_none() {
            return self.product(part, x, out, accumulate);
        }
        let product = self
            .graph
            .buffer::<f32>(format!("{} product", part.name), rows * part.outputs);
        self.product(part, x, product, false);
        let sizes = (part.outputs as u32, stride as u32, u32::from(accumulate));
        let arguments = (product.read(), part.bias.map(Buffer::read), columns, sizes);
        // SAFETY: a block moves one row of the product to this piece's columns of one row of `out`.
        unsafe {
            self.launch(
                &format!("{} place", part.name),
                &self.engine.kernels.place,
                blocks(rows),
                arguments,
            )
        };
    }

    fn product<Y: Float>(&mut self, part: &Part<T>, x: Buffer<T>, y: Buffer<Y>, accumulate: bool) {
        let workspace = *self
            .workspace
            .get_or_insert_with(|| blas::workspace(&mut self.graph, "cuBLASLt workspace"));
        let matrices = Matrices {
            x,
            weight: part.weights,
            inputs: part.inputs,
            bias: None,
            y,
        };
        let epilogue = if accumulate {
            Epilogue::Add
        } else {
            Epilogue::Store
        };
        self.engine
            .blas
            .multiply(&mut self.graph, &part.name, matrices, epilogue, workspace);
    }
}
