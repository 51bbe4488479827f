//! Attention on the CPU, a block of queries at a time.

use std::ops::Range;

use rayon::prelude::*;

use super::problem::{Problem, Span, TILE};
use crate::threads::in_own_pool;
use crate::{Float, host};

pub(super) struct Inputs<'a, T> {
    pub q: &'a [T],
    pub k: &'a [T],
    pub v: &'a [T],
    pub size: usize,
    pub problem: Problem,
}

/// Some queries of one sequence, with all the heads that share one key head.
struct Block {
    span: Span,
    queries: Range<usize>,
    key_head: usize,
    split: usize,
}

pub(super) fn attend<T: Float>(
    inputs: &Inputs<T>,
    spans: Option<&[Span]>,
    mut out: Option<&mut [T]>,
    mut partial: Option<&mut [f32]>,
) {
    let Inputs {
        size, problem: p, ..
    } = *inputs;
    let (heads, group, splits) = (p.heads as usize, p.group as usize, p.splits as usize);
    let equal = || {
        let sequences = inputs.q.len().div_ceil(p.strides[0] as usize) as u32 / p.queries;
        let span = |i| Span {
            query_start: i * p.queries,
            queries: p.queries,
            key_start: i * p.keys,
            keys: p.keys,
        };
        (0..sequences).map(span).collect()
    };
    let mut blocks = Vec::new();
    for span in spans.map_or_else(equal, <[Span]>::to_vec) {
        for first in (0..span.queries as usize).step_by(TILE) {
            let queries = first..(first + TILE).min(span.queries as usize);
            blocks.extend((0..heads / group * splits).map(|i| Block {
                span,
                queries: queries.clone(),
                key_head: i / splits,
                split: i % splits,
            }));
        }
    }

    let results: Vec<_> =
        in_own_pool(|| blocks.par_iter().map(|block| inputs.block(block)).collect());
    for (block, (results, levels)) in blocks.iter().zip(results) {
        for (row, (result, level)) in results.chunks_exact(size).zip(levels).enumerate() {
            let query = block.span.query_start as usize + block.queries.start + row / group;
            let head = query * heads + block.key_head * group + row % group;
            if let Some(out) = &mut out {
                T::narrow(result, &mut out[head * size..][..size]);
            }
            if let Some(partial) = &mut partial {
                let part = &mut partial[(head * splits + block.split) * (size + 2)..];
                part[..size].copy_from_slice(result);
                part[size] = level;
            }
        }
    }
}

impl<T: Float> Inputs<'_, T> {
    fn visible(&self, span: Span, query: usize) -> Range<usize> {
        let position = (span.keys as usize + query).saturating_sub(span.queries as usize);
        let window = self.problem.window as usize;
        let reach = if self.problem.causal == 0 { window } else { 1 };
        (position + 1).saturating_sub(window)..(position + reach).min(span.keys as usize)
    }

    /// Each row's result over this split's keys, and the log2 of their total weight.
    fn block(&self, block: &Block) -> (Vec<f32>, Vec<f32>) {
        let (size, group, span) = (self.size, self.problem.group as usize, block.span);
        let all = self.visible(span, block.queries.start).start
            ..self.visible(span, block.queries.end - 1).end;
        let share = all
            .len()
            .div_ceil(TILE)
            .div_ceil(self.problem.splits as usize)
            * TILE;
        let first = all.start + block.split * share;
        let keys = first..all.end.min(first + share);
        let rows = block.queries.len() * group;
        if keys.is_empty() {
            return (vec![0.0; rows * size], vec![f32::NEG_INFINITY; rows]);
        }

        let gather = |from: &[T], stride: u32, start: u32, rows: &Range<usize>, width: usize| {
            let at = |row| (start as usize + row) * stride as usize + block.key_head * width;
            rows.clone()
                .map(|row| &from[at(row)..][..width])
                .collect::<Vec<_>>()
                .concat()
        };
        let [q_stride, k_stride, v_stride] = self.problem.strides;
        let q = gather(
            self.q,
            q_stride,
            span.query_start,
            &block.queries,
            group * size,
        );
        let k = gather(self.k, k_stride, span.key_start, &keys, size);
        let v = gather(self.v, v_stride, span.key_start, &keys, size);

        let mut weights = host::matmul(&q, &k, size);
        let levels = weights
            .chunks_exact_mut(keys.len())
            .enumerate()
            .map(|(row, weights)| {
                let seen = self.visible(span, block.queries.start + row / group);
                let [start, end] =
                    [seen.start, seen.end].map(|key| key.clamp(keys.start, keys.end) - first);
                weights[..start].fill(0.0);
                weights[end..].fill(0.0);
                softmax(&mut weights[start..end], self.problem.scale)
            });
        let levels = levels.collect();
        let mut columns = Vec::with_capacity(v.len());
        for column in 0..size {
            columns.extend(v[column..].iter().step_by(size));
        }
        (
            host::matmul::<f32, T>(&weights, &columns, keys.len()),
            levels,
        )
    }
}

/// A softmax in base 2. Returns the log2 of its denominator.
fn softmax(scores: &mut [f32], scale: f32) -> f32 {
    let peak = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let mut total = 0.0;
    for score in scores.iter_mut() {
        *score = ((*score - peak) * scale).exp2();
        total += *score;
    }
    scores.iter_mut().for_each(|score| *score /= total);
    peak * scale + total.log2()
}

pub(super) fn merge<T: Float>(partial: &[f32], out: &mut [T], size: u32, splits: u32) {
    let (size, splits) = (size as usize, splits as usize);
    for (parts, out) in partial
        .chunks_exact(splits * (size + 2))
        .zip(out.chunks_exact_mut(size))
    {
        let parts = parts.chunks_exact(size + 2);
        let mut weights: Vec<_> = parts.clone().map(|part| part[size]).collect();
        softmax(&mut weights, 1.0);
        let mut sums = vec![0.0; size];
        for (part, weight) in parts.zip(weights) {
            sums.iter_mut()
                .zip(part)
                .for_each(|(sum, value)| *sum += weight * value);
        }
        T::narrow(&sums, out);
    }
}
