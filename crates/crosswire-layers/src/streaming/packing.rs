//! Packs 16-bit weights into fewer bytes, in tiles of 1,024. `unpack.cu` reverses it.
//!
//! **Lossless**, for bf16. Nearly all of a tile's exponents lie among seven neighbours, so three
//! bits name each, and the eighth code escapes to a list of whole exponents. Four arrays follow
//! each other:
//!
//! | Bytes a tile | Contents |
//! |---|---|
//! | 1,024 | Each weight's sign and fraction |
//! | 384 | Three planes of 32 words, one for each bit of the codes |
//! | 8 | Where the tile's escapes start, and the lowest of its seven exponents |
//! | Any | The escaped exponents, by word and then by bit |
//!
//! Bit `8r + j` of word `w` belongs to weight `256r + 8w + j`, so that a warp's stores coalesce.
//!
//! **Int8**. One signed byte a weight, then a bf16 scale for each group of 64.

use crosswire::Kernel;
use half::bf16;

use crate::attention::{PRELUDE, type_name};
use crate::{DType, Float};

pub(super) const TILE: usize = 1024;
/// The threads that `unpack_lossless` takes for each tile.
pub(super) const LOSSLESS_THREADS: usize = 32;
const GROUP: usize = 64;
const PLANES: usize = 3 * 32 * 4;
const HEADER: usize = 8;
const ESCAPE: u8 = 7;

/// How weights are stored and sent when they do not all fit on the GPU as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Packing {
    /// As they are.
    None,
    /// About 11.3 bits a bf16 weight, with identical results. Weights that would not shrink by a
    /// tenth, and f16 weights, stay as they are.
    #[default]
    Lossless,
    /// 8.25 bits a weight, by rounding each group of 64 to 255 levels.
    Int8,
}

impl Packing {
    /// What this comes to for weights of one type.
    pub(crate) fn of(self, dtype: DType) -> Self {
        match (self, dtype) {
            (Self::Lossless, DType::F16) | (_, DType::F32) => Self::None,
            _ => self,
        }
    }
}

/// The CUDA C of the kernels that unpack.
pub(super) fn source() -> String {
    [PRELUDE, include_str!("unpack.cu")].concat()
}

/// The kernel that reverses a packing, and the threads that it takes for each tile.
pub(crate) fn unpacker<T: Float>(packing: Packing) -> (Kernel, usize) {
    let kernel = |entry: &str| Kernel::cuda_c(source(), entry);
    match packing {
        Packing::Int8 => (
            kernel(&format!("unpack_int8<{}>", type_name::<T>())).twin(unpack_int8::<T>),
            TILE / 8,
        ),
        _ => (
            kernel("unpack_lossless").twin(unpack_lossless),
            LOSSLESS_THREADS,
        ),
    }
}

/// Extends weights to whole tiles, with a value that packs as well as its neighbours.
pub(super) fn whole_tiles<T: Copy>(mut weights: Vec<T>) -> Vec<T> {
    weights.resize(
        weights.len().next_multiple_of(TILE),
        weights[weights.len() - 1],
    );
    weights
}

fn exponent(weight: u16) -> u8 {
    (weight >> 7) as u8
}

fn code(weight: u16, base: u8) -> u8 {
    exponent(weight).wrapping_sub(base).min(ESCAPE)
}

/// The lowest of the seven neighbouring exponents that cover most of a sample of the tile.
fn base(tile: &[u16]) -> u8 {
    let mut counts = [0u16; 256];
    for &weight in tile.iter().step_by(3) {
        counts[usize::from(exponent(weight))] += 1;
    }
    let mut covered: u16 = counts[..7].iter().sum();
    let mut best = (covered, 0);
    for base in 1..250 {
        covered = covered + counts[base + 6] - counts[base - 1];
        best = best.max((covered, base as u8));
    }
    best.1
}

/// The bytes that [`pack_lossless`] needs for whole tiles.
pub(super) fn lossless_bytes(weights: &[u16]) -> usize {
    let bytes = |tile: &[u16]| {
        let base = base(tile);
        let escapes: u16 = tile
            .iter()
            .map(|&weight| u16::from(code(weight, base) == ESCAPE))
            .sum();
        TILE + PLANES + HEADER + usize::from(escapes)
    };
    weights.chunks_exact(TILE).map(bytes).sum()
}

/// Packs whole tiles, or gives `None` if they do not fit in `dst`.
pub(super) fn pack_lossless(weights: &[u16], dst: &mut [u8]) -> Option<()> {
    let tiles = weights.len() / TILE;
    let (fractions, dst) = dst.split_at_mut_checked(tiles * TILE)?;
    let (planes, dst) = dst.split_at_mut_checked(tiles * PLANES)?;
    let (headers, escapes) = dst.split_at_mut_checked(tiles * HEADER)?;
    for (fraction, weight) in fractions.iter_mut().zip(weights) {
        *fraction = (weight >> 8 & 0x80 | weight & 0x7f) as u8;
    }

    let mut escaped = 0;
    for (i, tile) in weights.chunks_exact(TILE).enumerate() {
        let base = base(tile);
        let header = [escaped as u32, base.into()];
        headers[i * HEADER..][..HEADER].copy_from_slice(bytemuck::bytes_of(&header));
        let mut codes = [0; TILE];
        codes
            .iter_mut()
            .zip(tile)
            .for_each(|(slot, &weight)| *slot = code(weight, base));
        let (codes, _) = codes.as_chunks::<8>();

        let mut words = [[0u32; 32]; 3];
        for word in 0..32 {
            for round in 0..4 {
                let eight = u64::from_le_bytes(codes[round * 32 + word]);
                for (bit, plane) in words.iter_mut().enumerate() {
                    // The product gathers the lowest bits of eight bytes in its top byte.
                    let gathered =
                        (eight >> bit & 0x0101_0101_0101_0101).wrapping_mul(0x0102_0408_1020_4080);
                    plane[word] |= ((gathered >> 56) as u32) << (8 * round);
                }
            }
            let mut mask = words[0][word] & words[1][word] & words[2][word];
            while mask != 0 {
                *escapes.get_mut(escaped)? =
                    exponent(tile[weight_at(word, mask.trailing_zeros() as usize)]);
                (escaped, mask) = (escaped + 1, mask & (mask - 1));
            }
        }
        planes[i * PLANES..][..PLANES].copy_from_slice(bytemuck::bytes_of(&words));
    }
    Some(())
}

fn weight_at(word: usize, bit: usize) -> usize {
    bit / 8 * 256 + word * 8 + bit % 8
}

/// The twin of `unpack_lossless`.
pub(super) fn unpack_lossless(packed: &[u8], out: &mut [u16], tiles: u32) {
    let tiles = tiles as usize;
    let (fractions, rest) = packed.split_at(tiles * TILE);
    let (planes, rest) = rest.split_at(tiles * PLANES);
    let (headers, escapes) = rest.split_at(tiles * HEADER);
    for (i, out) in out.chunks_exact_mut(TILE).take(tiles).enumerate() {
        let [start, base]: [u32; 2] =
            bytemuck::pod_read_unaligned(&headers[i * HEADER..][..HEADER]);
        let [low, middle, high]: [[u32; 32]; 3] =
            bytemuck::pod_read_unaligned(&planes[i * PLANES..][..PLANES]);
        let mut escape = start as usize;
        for word in 0..32 {
            for bit in 0..32 {
                let code = (low[word] >> bit & 1)
                    | (middle[word] >> bit & 1) << 1
                    | (high[word] >> bit & 1) << 2;
                let mut exponent = (base + code) as u16;
                if code == u32::from(ESCAPE) {
                    exponent = escapes[escape].into();
                    escape += 1;
                }
                let at = weight_at(word, bit);
                let fraction = u16::from(fractions[i * TILE + at]);
                out[at] = (fraction & 0x80) << 8 | exponent << 7 | fraction & 0x7f;
            }
        }
    }
}

/// The bytes that [`pack_int8`] needs for this many weights, once they are padded.
pub(super) fn int8_bytes(weights: usize) -> usize {
    weights.next_multiple_of(TILE) / GROUP * (GROUP + size_of::<bf16>())
}

/// Packs whole tiles.
pub(super) fn pack_int8<T: Float>(weights: &[T], dst: &mut [u8]) {
    // Adding this leaves the nearest whole number in the low bits of an f32.
    const ROUNDER: f32 = (3 << 22) as f32;
    let (bytes, scales) = dst.split_at_mut(weights.len());
    let mut wide = [0.0; GROUP];
    let groups = weights
        .chunks_exact(GROUP)
        .zip(bytes.chunks_exact_mut(GROUP));
    for ((group, bytes), slot) in groups.zip(scales.as_chunks_mut().0) {
        T::widen(group, &mut wide);
        // Compared as bits, a NaN is the largest, and so reaches the results instead of vanishing.
        let largest = wide
            .iter()
            .map(|weight| weight.abs().to_bits())
            .fold(0, u32::max);
        let scale = bf16::from_f32(f32::from_bits(largest) / 127.0);
        *slot = scale.to_le_bytes();
        let inverse = scale.to_f32().max(f32::MIN_POSITIVE).recip();
        for (byte, weight) in bytes.iter_mut().zip(wide) {
            *byte = ((weight * inverse).clamp(-127.0, 127.0) + ROUNDER).to_bits() as u8;
        }
    }
}

/// The twin of `unpack_int8`.
fn unpack_int8<T: Float>(packed: &[u8], out: &mut [T], tiles: u32) {
    let (bytes, scales) = packed.split_at(tiles as usize * TILE);
    let groups = bytes.chunks_exact(GROUP).zip(out.chunks_exact_mut(GROUP));
    for ((bytes, out), &scale) in groups.zip(scales.as_chunks().0) {
        let scale = bf16::from_le_bytes(scale).to_f32();
        let wide: [f32; GROUP] = std::array::from_fn(|i| f32::from(bytes[i] as i8) * scale);
        T::narrow(&wide, out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bell(count: usize) -> Vec<bf16> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut draw = || (0..12).map(|_| random.f32() - 0.5).sum::<f32>() * 0.02;
        (0..count).map(|_| bf16::from_f32(draw())).collect()
    }

    /// Checks the round trip, and that the measured size is exact. Returns the bits a weight.
    fn lossless_bits(weights: &[u16]) -> f64 {
        let mut packed = vec![0; lossless_bytes(weights)];
        assert_eq!(pack_lossless(weights, &mut packed[1..]), None);
        pack_lossless(weights, &mut packed).unwrap();
        let mut out = vec![0; weights.len()];
        unpack_lossless(&packed, &mut out, (weights.len() / TILE) as u32);
        assert!(out == weights);
        (8 * packed.len()) as f64 / weights.len() as f64
    }

    #[test]
    fn every_bit_pattern_survives_in_order_and_shuffled() {
        let mut weights: Vec<u16> = (0..=u16::MAX).collect();
        lossless_bits(&weights);
        fastrand::Rng::with_seed(2).shuffle(&mut weights);
        assert!(lossless_bits(&weights) > 16.0);
    }

    #[test]
    fn normal_weights_take_under_eleven_and_a_half_bits() {
        let bits = lossless_bits(bytemuck::cast_slice(&bell(50 * TILE)));
        assert!(bits < 11.5, "{bits}");
    }

    #[test]
    fn int8_is_within_a_step_and_keeps_zeros_and_nan() {
        let mut weights = bell(2 * TILE);
        weights[..GROUP].fill(bf16::ZERO);
        weights[GROUP] = bf16::NAN;
        let mut packed = vec![0; int8_bytes(weights.len())];
        pack_int8(&weights, &mut packed);
        let mut out = vec![0.0f32; weights.len()];
        unpack_int8(&packed, &mut out, 2);
        assert_eq!(out[..GROUP], [0.0; GROUP]);
        assert!(out[GROUP].is_nan());
        for (group, out) in weights.chunks(GROUP).zip(out.chunks(GROUP)).skip(2) {
            let group = bf16::widened(group);
            let step = group
                .iter()
                .fold(0.0, |largest, weight| weight.abs().max(largest))
                / 127.0;
            assert!(
                group
                    .iter()
                    .zip(out)
                    .all(|(a, b)| (a - b).abs() <= 0.51 * step)
            );
        }
    }
}
