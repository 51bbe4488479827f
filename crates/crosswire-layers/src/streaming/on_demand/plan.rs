//! Cuts weights into pieces, and asks the residency planner where each lives.

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;

use crate::streaming::packing::{self, TILE};
use crate::streaming::residency::{LARGEST_PIECE, Location, Piece, Request, SMALLEST_PIECE};
use crate::{Error, Residency, Result};

/// Every weight is planned as rows of one tile of 16-bit numbers, whatever its type.
const ROW_BYTES: usize = TILE * size_of::<u16>();
/// The ring must keep the link busy while the host is between two passes through the model.
const SLOTS: (usize, usize) = (1, 8);
/// How many weights may stay on the GPU for their size alone, as embeddings and heads do.
const MOST_OUTSIZED: usize = 4;

/// A weight on the host. It is not empty.
#[derive(Clone, Copy, Debug)]
pub struct Weight<'a> {
    /// Its contents.
    pub bytes: &'a [u8],
    /// Whether it is bf16, and so can be packed.
    pub is_bf16: bool,
}

/// Bytes of GPU memory.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The most that all weights may take.
    pub vram: usize,
    /// What the caller's other weights take of that.
    pub beside: usize,
    /// The most that the caller fetches for one operation, if that is more than one weight.
    pub together: usize,
}

pub(super) struct Plan {
    /// A piece's `matrix` is its weight, and its `rows` are tiles of that.
    pub pieces: Vec<Piece>,
    /// Each weight's pieces. One that the caller keeps has none.
    pub pieces_of: Vec<Range<usize>>,
    pub ring_bytes: usize,
    pub residency: Residency,
}

impl Plan {
    pub fn new(weights: &[Weight<'_>], budget: Budget) -> Result<Self> {
        let sizes = Vec::from_iter(
            weights
                .iter()
                .map(|w| w.bytes.len().next_multiple_of(ROW_BYTES)),
        );
        let whole = budget.beside + sizes.iter().sum::<usize>();
        let kept = match whole <= budget.vram {
            true => vec![true; sizes.len()],
            false => outsized(&sizes, budget),
        };
        let sizes_if =
            |is_kept| (sizes.iter().zip(&kept)).filter(move |(_, kept)| **kept == is_kept);
        let beside = budget.beside + sizes_if(true).map(|(size, _)| size).sum::<usize>();
        // The caller's memory for the weights that it is using.
        let in_use = (sizes_if(false).map(|(size, _)| *size).max())
            .map_or(0, |largest| largest.max(budget.together));

        let room = budget.vram.saturating_sub(beside + in_use);
        let most_rows = (room / 4).clamp(SMALLEST_PIECE, LARGEST_PIECE) / ROW_BYTES;
        let cuts = Vec::from_iter((0..sizes.len()).filter(|&weight| !kept[weight]).flat_map(
            |weight| {
                let rows = sizes[weight] / ROW_BYTES;
                let step = rows.div_ceil(rows.div_ceil(most_rows));
                (0..rows)
                    .step_by(step)
                    .map(move |first| (weight, first..rows.min(first + step)))
            },
        ));
        let request = Request {
            // The planner leaves a matrix of one row whole.
            shapes: cuts
                .iter()
                .map(|(_, rows)| (1, rows.len() * TILE))
                .collect(),
            element: size_of::<u16>(),
            needed: cuts.len(),
            forced: None,
            resident: beside + in_use,
            slots: SLOTS,
            packs: cuts.iter().any(|&(weight, _)| weights[weight].is_bf16),
            vram: budget.vram,
            // The weights are in the host's memory already.
            ram: usize::MAX,
        };
        let placed = |piece: &Piece| {
            let (matrix, rows) = cuts[piece.matrix].clone();
            Piece {
                matrix,
                rows,
                ..*piece
            }
        };
        let measure = |piece: Piece| {
            let Weight { bytes, is_bf16 } = weights[piece.matrix];
            is_bf16.then(|| packing::lossless_bytes(&tiles(part(&piece, bytes))))
        };
        let planned =
            request.plan(|pieces| Ok(pieces.par_iter().map(placed).map(measure).collect()));
        let layout = planned.map_err(|error| match error {
            Error::Budget { what, given, least } => {
                let least = least.min(whole as u64);
                Error::Budget { what, given, least }
            }
            other => other,
        })?;

        let mut residency = layout.residency(beside);
        // The planner set room aside to unpack in, but pieces are unpacked into the caller's memory.
        residency.vram = residency.vram + in_use as u64 - layout.scratch_bytes as u64;
        let (mut pieces, mut pieces_of) = (Vec::new(), vec![0..0; sizes.len()]);
        let all = Vec::from_iter(layout.pieces.iter().map(placed));
        for own in all.chunk_by(|a, b| a.matrix == b.matrix) {
            if own
                .iter()
                .any(|piece| piece.location != Location::Gpu || piece.packed.is_some())
            {
                pieces_of[own[0].matrix] = pieces.len()..pieces.len() + own.len();
                pieces.extend_from_slice(own);
            }
        }
        Ok(Self {
            pieces,
            pieces_of,
            ring_bytes: layout.slots * layout.slot_bytes,
            residency,
        })
    }

    /// The pieces that hold these bytes of a weight.
    pub fn covering(&self, weight: usize, bytes: Range<usize>) -> Range<usize> {
        let own = self.pieces_of[weight].clone();
        let pieces = &self.pieces[own.clone()];
        let first = pieces.partition_point(|piece| span(piece).end <= bytes.start);
        let end = pieces.partition_point(|piece| span(piece).start < bytes.end);
        own.start + first..own.start + end.max(first)
    }
}

/// Chooses the few largest weights to stay on the GPU, if they are much larger than the rest.
///
/// A streamed weight needs room to be used in, so keeping such a one there costs little more.
fn outsized(sizes: &[usize], budget: Budget) -> Vec<bool> {
    let mut by_size = Vec::from_iter(0..sizes.len());
    by_size.sort_by_key(|&weight| Reverse(sizes[weight]));
    let pays = |&count: &usize| {
        let (kept, next) = (&by_size[..count], sizes[by_size[count]]);
        let streaming = next.max(budget.together) + 3 * next.min(LARGEST_PIECE);
        let kept_bytes: usize = kept.iter().map(|&weight| sizes[weight]).sum();
        // Below this, a refusal would name a least budget that smaller ones beat.
        let usual_least = sizes[kept[0]].max(budget.together) + 2 * SMALLEST_PIECE;
        let needed = budget.beside + usual_least.max(kept_bytes + streaming);
        sizes[kept[count - 1]] >= 2 * next && needed <= budget.vram
    };
    let count = (1..sizes.len().min(MOST_OUTSIZED + 1))
        .rfind(pays)
        .unwrap_or(0);
    let mut kept = vec![false; sizes.len()];
    by_size[..count]
        .iter()
        .for_each(|&weight| kept[weight] = true);
    kept
}

/// The bytes of its weight that a piece stands for, with the padding of a last tile.
pub(super) fn span(piece: &Piece) -> Range<usize> {
    piece.rows.start * ROW_BYTES..piece.rows.end * ROW_BYTES
}

/// A piece's share of its weight.
pub(super) fn part<'a>(piece: &Piece, weight: &'a [u8]) -> &'a [u8] {
    let Range { start, end } = span(piece);
    &weight[start..end.min(weight.len())]
}

/// Bytes of bf16, as the packer takes them.
pub(super) fn tiles(bytes: &[u8]) -> Vec<u16> {
    packing::whole_tiles(bytemuck::pod_collect_to_vec(bytes))
}
