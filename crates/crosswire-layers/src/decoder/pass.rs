//! One pass through the model as a graph: embedding, layers, and then logits or tokens.

use crosswire::{
    Buffer, ByValue, Graph, Input, Options, Output, Param, Persistent, Pipeline, Size,
};

use super::Architecture;
use super::builder::{Builder, Kind, Shape, blocks};
use super::engine::{Engine, attention};
use super::sampling::{Draw, seen_words};
use super::tensors::{Layer, Linear, Tensors};
use super::twins::Rotation;
use crate::attention::{Batch, Span};
use crate::streaming::residency::{Location, Residency};
use crate::{Float, Result, Rows};

/// Heads that one block of `rotate` takes.
const ROTATED_HEADS: usize = 32;

/// The tokens of one pass, and their sequences' places in the cache.
#[derive(Default)]
pub(super) struct Feed {
    pub ids: Vec<u32>,
    pub spans: Vec<Span>,
    /// Under a repetition penalty, the seen tokens of each prompt that ends in this pass.
    pub seen: Vec<u32>,
}

pub(super) struct Pass {
    pub shape: Shape,
    pub pipeline: Pipeline,
    pub feed: Option<Input<Feed>>,
    /// What a [`Kind::Step`] reads and leaves for its next run.
    pub state: Option<(Persistent<u32>, Persistent<Span>)>,
    /// The tokens that each sequence of a penalised [`Kind::Step`] has seen.
    pub seen: Option<Persistent<u32>>,
    pub tokens: Option<(Param<Draw>, Output<u32>)>,
    pub logits: Option<Output<f32>>,
}

/// A loaded model, whatever its number type.
pub(super) trait Forward: Send + Sync {
    /// `cache` has a buffer a layer, whose rows hold a token's key heads and then its value heads.
    ///
    /// # Safety
    ///
    /// Every run's spans tile the shape's rows, keep to its bounds, and lie within the cache.
    unsafe fn compile(
        &self,
        model: &Architecture,
        shape: Shape,
        cache: &[Persistent<u16>],
    ) -> Result<Pass>;
    fn residency(&self) -> Residency;
    fn needs_slots(&self) -> bool;
}

impl<T: Float> Forward for Engine<T> {
    unsafe fn compile(
        &self,
        model: &Architecture,
        shape: Shape,
        cache: &[Persistent<u16>],
    ) -> Result<Pass> {
        let mut graph = self.gpu.graph();
        let (mut feed, mut state) = (None, None);
        let (ids, spans) = if shape.kind == Kind::Step {
            let (ids, spans) = state.insert((
                self.gpu.persistent("last tokens", shape.rows)?,
                self.gpu.persistent("spans", shape.sequences)?,
            ));
            (graph.import(ids), graph.import(spans))
        } else {
            let input = *feed.insert(graph.input::<Feed>("prompt"));
            (
                upload(&mut graph, "ids", shape.rows, input, |feed| &feed.ids),
                upload(&mut graph, "spans", shape.sequences, input, |feed| {
                    &feed.spans
                }),
            )
        };
        let supply = self.weights.supply(&mut graph);
        let mut pass = Builder {
            engine: self,
            model,
            graph,
            supply,
            shape,
            spans,
            workspace: None,
        };

        let (mut stream, layers) = (pass.embed(ids), &self.weights.tensors.layers);
        for (index, (layer, cache)) in layers.iter().zip(cache).enumerate() {
            let cache = pass.graph.import(cache).cast();
            let mut mixed = pass.attend(index, layer, stream, cache)?;
            // Once a prompt has filled the last cache, only the rows that pick a token matter.
            if let Kind::Prompt { finished } = shape.kind
                && index + 1 == layers.len()
            {
                if finished == 0 {
                    break;
                }
                stream = pass.last_rows("last rows", stream, finished);
                mixed = pass
                    .last_rows("last attention", mixed.cast(), finished)
                    .cast();
            }
            pass.feed_forward(index, layer, mixed, stream)?;
        }
        let (mut tokens, mut logits, mut kept_seen) = (None, None, None);
        let words = seen_words(model.vocabulary);
        match shape.kind {
            Kind::Prompt { finished: 0 } => {}
            Kind::Prompt { finished } => {
                let picked = pass.graph.buffer("tokens", finished);
                let seen = feed.filter(|_| shape.penalised).map(|input| {
                    upload(
                        &mut pass.graph,
                        "seen tokens",
                        finished * words,
                        input,
                        |feed| &feed.seen,
                    )
                });
                tokens = Some(pass.sample(stream, ids, seen, picked)?);
            }
            Kind::Step => {
                if shape.penalised {
                    kept_seen = Some(self.gpu.persistent("seen tokens", shape.rows * words)?);
                }
                let seen = kept_seen.as_ref().map(|seen| pass.graph.import(seen));
                tokens = Some(pass.sample(stream, ids, seen, ids)?);
            }
            Kind::Logits => logits = Some(pass.logits(stream).map(|all| pass.graph.output(all))?),
        }
        Ok(Pass {
            shape,
            pipeline: pass
                .graph
                .compile_with(Options::default().translate(true))?,
            feed,
            state,
            seen: kept_seen,
            tokens,
            logits,
        })
    }

    fn residency(&self) -> Residency {
        self.weights.matrices.residency
    }

    fn needs_slots(&self) -> bool {
        self.weights.matrices.needs_slots()
    }
}

fn upload<E: crosswire::Element>(
    graph: &mut Graph,
    name: &str,
    len: usize,
    feed: Input<Feed>,
    part: fn(&Feed) -> &[E],
) -> Buffer<E> {
    let buffer = graph.buffer(name, len);
    graph.upload(name, buffer, move |run, dst| {
        dst.copy_from_slice(part(run.input(feed)?));
        Ok(())
    });
    buffer
}

impl<T: Float> Builder<'_, T> {
    /// The residual stream, which stays in `f32`.
    fn embed(&mut self, ids: Buffer<u32>) -> Buffer<f32> {
        let Architecture {
            width, vocabulary, ..
        } = *self.model;
        let stream = self.graph.buffer("residual stream", ids.len() * width);
        let tensors = &self.engine.weights.tensors;
        match self.supply.matrices.pieces(tensors.table)[..] {
            [(index, piece)] if piece.location == Location::Gpu && piece.packed.is_none() => {
                let table = self.supply.matrices.fetch(&mut self.graph, "embed", index);
                let arguments = (
                    table.read(),
                    ids.read(),
                    stream.write(),
                    width as u32,
                    vocabulary as u32,
                );
                // SAFETY: a block clamps one id to the table and writes one row of the stream.
                unsafe {
                    self.launch(
                        "embed",
                        &self.engine.kernels.embed,
                        blocks(ids.len()),
                        arguments,
                    )
                };
            }
            _ => {
                let table = tensors.matrices[tensors.table].clone();
                self.graph.host(
                    "embed",
                    (ids.read(), stream.write()),
                    move |_, (ids, stream)| {
                        let mut row: Vec<T> = bytemuck::zeroed_vec(width);
                        for (&id, out) in ids.iter().zip(stream.chunks_exact_mut(width)) {
                            table.read((id as usize).min(vocabulary - 1), &mut row)?;
                            T::widen(&row, out);
                        }
                        Ok(())
                    },
                );
            }
        }
        stream
    }

    /// A layer up to its attention, whose result it gives.
    fn attend(
        &mut self,
        index: usize,
        layer: &Layer,
        stream: Buffer<f32>,
        cache: Buffer<T>,
    ) -> Result<Buffer<T>> {
        let name = |step: &str| format!("layer {index} {step}");
        let (
            model,
            Shape {
                rows,
                sequences,
                queries,
                keys,
                ..
            },
        ) = (self.model, self.shape);
        let qkv = self.project_normed(&name("qkv"), stream, layer.attention_norm, layer.qkv)?;

        let rotated = self
            .graph
            .buffer::<T>(name("queries"), rows * model.query_width());
        let [heads, key_heads, size] =
            [model.heads, model.key_heads, model.head_size].map(|count| count as u32);
        let arguments = (
            (
                qkv.read(),
                self.spans.read(),
                self.supply.frequencies.read(),
            ),
            layer
                .head_norms
                .map(|gains| self.supply.vector(gains).read()),
            (rotated.write(), cache.update()),
            ByValue(Rotation {
                heads,
                key_heads,
                size,
                epsilon: model.epsilon,
            }),
        );
        let grid = (
            queries,
            sequences,
            (model.heads + 2 * model.key_heads).div_ceil(ROTATED_HEADS),
        );
        // SAFETY: the spans name rows of this pass and of the cache, as the caller of `compile` promised.
        unsafe {
            self.launch(
                &name("rotate"),
                &self.engine.kernels.rotate,
                blocks(grid),
                arguments,
            )
        };

        let stride = 2 * model.key_width();
        let inputs = [
            Rows::new(rotated, model.query_width()),
            Rows::new(cache, stride),
            Rows::new(cache.slice(stride / 2..), stride),
        ];
        let batch = Batch {
            sequences,
            queries,
            keys,
            spans: Some(self.spans),
        };
        let attention = attention(&self.engine.gpu, model, model.windows[index])?;
        // SAFETY: the same promise, and widths are multiples of 16 bytes.
        unsafe { attention.launch(&mut self.graph, &name("attention"), inputs, batch) }
    }

    /// The rest of the layer, which treats each row by itself.
    fn feed_forward(
        &mut self,
        index: usize,
        layer: &Layer,
        mixed: Buffer<T>,
        stream: Buffer<f32>,
    ) -> Result<()> {
        let name = |step: &str| format!("layer {index} {step}");
        self.project_residual(&name("attention out"), mixed, layer.attention_out, stream);

        let gated =
            self.project_gated(&name("gate and up"), stream, layer.mlp_norm, layer.gate_up)?;
        self.project_residual(&name("down"), gated, layer.down, stream);
        Ok(())
    }

    /// The last row of each of the first sequences. The words are copied as they are.
    fn last_rows(&mut self, name: &str, all: Buffer<f32>, sequences: usize) -> Buffer<f32> {
        let width = all.len() / self.shape.rows;
        let last = self.graph.buffer(name, sequences * width);
        let arguments = (all.read(), self.spans.read(), last.write(), width as u32);
        // SAFETY: a block copies one row, which its span names, to its own row of `last`.
        unsafe {
            self.launch(
                name,
                &self.engine.kernels.last_rows,
                blocks(sequences),
                arguments,
            )
        };
        last
    }

    fn logits(&mut self, rows: Buffer<f32>) -> Result<Buffer<f32>> {
        let Tensors {
            final_norm, head, ..
        } = self.engine.weights.tensors;
        self.project_normed(
            "logits",
            rows,
            final_norm,
            Linear {
                matrix: head,
                bias: None,
            },
        )
    }

    /// Picks the `tokens` that follow `rows`. With `seen`, the newest of each sequence's `ids` joins
    /// its set, and the set is penalised first.
    fn sample(
        &mut self,
        rows: Buffer<f32>,
        ids: Buffer<u32>,
        seen: Option<Buffer<u32>>,
        tokens: Buffer<u32>,
    ) -> Result<(Param<Draw>, Output<u32>)> {
        let (logits, draw) = (self.logits(rows)?, self.graph.param("draw"));
        let size = Size::blocks(tokens.len(), [1024, 1, 1]);
        if let Some(seen) = seen {
            let arguments = (
                logits.update(),
                seen.update(),
                ids.read(),
                self.spans.read(),
                self.model.vocabulary as u32,
                draw,
            );
            // SAFETY: a block keeps to its own row of logits and its own set, and reads one id that its span names.
            unsafe { self.launch("penalise", &self.engine.kernels.penalise, size, arguments) };
        }
        let arguments = (
            logits.read(),
            self.spans.update(),
            tokens.write(),
            self.model.vocabulary as u32,
            draw,
        );
        // SAFETY: a block reads one row of logits, and writes one token and one span.
        unsafe { self.launch("sample", &self.engine.kernels.sample, size, arguments) };
        Ok((draw, self.graph.output(tokens)))
    }
}
