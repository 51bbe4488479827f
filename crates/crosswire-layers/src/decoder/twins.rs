//! The host twins of the kernels in project.cu and rows.cu, and the structs that both take.

use bytemuck::{Pod, Zeroable};
use crosswire::ByValue;

use crate::attention::Span;
use crate::{Float, host};

/// `Projection` in project.cu.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Projection {
    pub rows: u32,
    pub inputs: u32,
    pub outputs: u32,
    pub stride: u32,
    pub epsilon: f32,
}

/// `Rotation` in rows.cu.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Rotation {
    pub heads: u32,
    pub key_heads: u32,
    pub size: u32,
    pub epsilon: f32,
}

/// Rounds as the kernels do, which keep what is past f16's range finite.
fn narrow<T: Float>(value: f32) -> T {
    const LARGEST: f32 = half::f16::MAX.to_f32_const();
    T::from_f32(if T::DTYPE == crate::DType::F16 {
        value.clamp(-LARGEST, LARGEST)
    } else {
        value
    })
}

fn normalise<T: Float>(row: &mut [f32], gain: &[T], epsilon: f32) {
    let scale = (host::dot(row, row) / row.len() as f32 + epsilon)
        .sqrt()
        .recip();
    row.iter_mut()
        .zip(gain)
        .for_each(|(value, gain)| *value = *value * scale * gain.to_f32());
}

fn normed_product<T: Float>(weights: &[T], x: &[f32], gain: &[T], p: Projection) -> Vec<f32> {
    let mut x = x.to_vec();
    x.chunks_exact_mut(gain.len())
        .for_each(|row| normalise(row, gain, p.epsilon));
    let x: Vec<T> = x.into_iter().map(narrow).collect();
    host::matmul(&x, weights, gain.len())
}

pub(super) fn project_normed<T: Float>(
    weights: &[T],
    x: &[f32],
    gain: &[T],
    bias: Option<&[T]>,
    out: &mut [f32],
    ByValue(p): ByValue<Projection>,
) {
    place(
        &normed_product(weights, x, gain, p),
        bias,
        out,
        p.outputs,
        p.stride,
        0,
    );
}

pub(super) fn project_gated<T: Float>(
    weights: &[T],
    x: &[f32],
    gain: &[T],
    bias: Option<&[T]>,
    out: &mut [T],
    ByValue(p): ByValue<Projection>,
) {
    gate(
        &normed_product(weights, x, gain, p),
        bias,
        out,
        p.outputs / 2,
        p.stride,
    );
}

pub(super) fn project_residual<T: Float>(
    weights: &[T],
    x: &[T],
    bias: Option<&[T]>,
    out: &mut [f32],
    ByValue(p): ByValue<Projection>,
) {
    place(
        &host::matmul(x, weights, p.inputs as usize),
        bias,
        out,
        p.outputs,
        p.stride,
        1,
    );
}

pub(super) fn embed<T: Float>(
    table: &[T],
    ids: &[u32],
    out: &mut [f32],
    width: u32,
    vocabulary: u32,
) {
    let width = width as usize;
    for (&id, out) in ids.iter().zip(out.chunks_exact_mut(width)) {
        T::widen(
            &table[id.min(vocabulary - 1) as usize * width..][..width],
            out,
        );
    }
}

pub(super) fn last_rows(x: &[f32], spans: &[Span], out: &mut [f32], width: u32) {
    let width = width as usize;
    for (span, out) in spans.iter().zip(out.chunks_exact_mut(width)) {
        out.copy_from_slice(&x[(span.query_start + span.queries - 1) as usize * width..][..width]);
    }
}

fn bias_at<T: Float>(bias: Option<&[T]>, column: usize) -> f32 {
    bias.map_or(0.0, |bias| bias[column].to_f32())
}

pub(super) fn place<T: Float>(
    x: &[f32],
    bias: Option<&[T]>,
    out: &mut [f32],
    width: u32,
    stride: u32,
    accumulate: u32,
) {
    for (x, out) in x
        .chunks_exact(width as usize)
        .zip(out.chunks_mut(stride as usize))
    {
        for (column, (x, out)) in x.iter().zip(out).enumerate() {
            *out = x + bias_at(bias, column) + if accumulate == 0 { 0.0 } else { *out };
        }
    }
}

pub(super) fn place_gated<T: Float>(
    x: &[T],
    bias: Option<&[T]>,
    out: &mut [T],
    width: u32,
    stride: u32,
) {
    gate(&T::widened(x), bias, out, width, stride);
}

fn gate<T: Float>(x: &[f32], bias: Option<&[T]>, out: &mut [T], width: u32, stride: u32) {
    for (x, out) in x
        .chunks_exact(2 * width as usize)
        .zip(out.chunks_mut(stride as usize))
    {
        for (column, ([gate, up], out)) in x.as_chunks().0.iter().zip(out).enumerate() {
            let (gate, up) = (
                gate + bias_at(bias, 2 * column),
                up + bias_at(bias, 2 * column + 1),
            );
            *out = narrow(gate / (1.0 + (-gate).exp()) * up);
        }
    }
}

pub(super) fn rotate<T: Float>(
    qkv: &[f32],
    spans: &[Span],
    frequencies: &[f32],
    gains: Option<&[T]>,
    queries: &mut [T],
    cache: &mut [T],
    ByValue(p): ByValue<Rotation>,
) {
    let [heads, key_heads, size] = [p.heads, p.key_heads, p.size].map(|count| count as usize);
    let (query_width, cache_width) = (heads * size, 2 * key_heads * size);
    for (span, query) in spans
        .iter()
        .flat_map(|span| (0..span.queries).map(move |query| (span, query)))
    {
        let (row, position) = (
            (span.query_start + query) as usize,
            span.keys - span.queries + query,
        );
        let turns: Vec<_> = frequencies
            .iter()
            .map(|frequency| (position as f32 * frequency).sin_cos())
            .collect();
        let mut values =
            qkv[row * (query_width + cache_width)..][..query_width + cache_width].to_vec();
        for (index, head) in values
            .chunks_exact_mut(size)
            .take(heads + key_heads)
            .enumerate()
        {
            if let Some(gains) = gains {
                normalise(
                    head,
                    &gains[usize::from(index >= heads) * size..],
                    p.epsilon,
                );
            }
            let (front, back) = head.split_at_mut(size / 2);
            for ((a, b), (sine, cosine)) in front.iter_mut().zip(back).zip(&turns) {
                (*a, *b) = (*a * cosine - *b * sine, *b * cosine + *a * sine);
            }
        }
        let cached =
            &mut cache[(span.key_start + position) as usize * cache_width..][..cache_width];
        let places = queries[row * query_width..][..query_width]
            .iter_mut()
            .chain(cached);
        places
            .zip(values)
            .for_each(|(place, value)| *place = narrow(value));
    }
}
