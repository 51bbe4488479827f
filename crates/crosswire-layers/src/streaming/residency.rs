//! Decides where each weight lives, given budgets of GPU and host memory. Plain arithmetic.

use std::ops::Range;

use super::packing::TILE;
use crate::{Error, Result};

/// A piece starts at a multiple of this many rows, which keeps it aligned and SwiGLU's pairs whole.
const ROW_STEP: usize = 16;
/// Larger pieces use the link no better, and their slots displace resident weights.
pub(super) const LARGEST_PIECE: usize = 32 << 20;
pub(super) const SMALLEST_PIECE: usize = 1 << 20;
/// About as many pieces as a model is ever cut into.
const MOST_PIECES: usize = 2048;
const ALIGNMENT: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Location {
    Gpu,
    Pinned,
    Disk,
}

/// Some rows of one matrix.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Piece {
    pub matrix: usize,
    pub rows: Range<usize>,
    pub weights: usize,
    /// The bytes of one weight.
    pub element: usize,
    pub location: Location,
    /// Its size, if it is kept packed.
    pub packed: Option<usize>,
}

impl Piece {
    pub fn plain_bytes(&self) -> usize {
        (self.element * self.weights).next_multiple_of(ALIGNMENT)
    }

    pub fn bytes(&self) -> usize {
        self.packed.unwrap_or(self.plain_bytes())
    }

    /// Nearly equal parts of at most `limit` bytes, or of the smallest size that is worth an upload.
    /// A packed piece stays whole.
    pub fn parts(&self, limit: usize) -> impl Iterator<Item = Self> + use<> {
        let (whole, rows, columns) = (
            self.clone(),
            self.rows.len(),
            self.weights / self.rows.len(),
        );
        let most = (limit.max(SMALLEST_PIECE) / (self.element * columns)).max(ROW_STEP);
        let count = if rows <= most || self.packed.is_some() {
            1
        } else {
            rows.div_ceil(most / ROW_STEP * ROW_STEP)
        };
        let step = rows.div_ceil(count).next_multiple_of(ROW_STEP);
        self.rows.clone().step_by(step).map(move |first| {
            let rows = first..whole.rows.end.min(first + step);
            Self {
                weights: rows.len() * columns,
                rows,
                ..whole
            }
        })
    }
}

#[derive(Clone)]
pub(crate) struct Request {
    /// Rows and columns of each matrix, in the order of use. One with a single row stays whole.
    pub shapes: Vec<(usize, usize)>,
    /// The bytes of one weight.
    pub element: usize,
    /// How many matrices the GPU must get. The caller can do without the rest, so they are on the
    /// GPU only if everything fits.
    pub needed: usize,
    /// Streams exactly so many of the first matrices, even if they fit, and keeps the rest on the GPU.
    pub forced: Option<usize>,
    /// Bytes of other weights, which the caller keeps on the GPU.
    pub resident: usize,
    /// The fewest and the most slots in the ring that uploads go to.
    pub slots: (usize, usize),
    /// Whether any piece may be packed, and so need room to unpack.
    pub packs: bool,
    pub vram: usize,
    pub ram: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Layout {
    /// In the order of use. A matrix that is not needed is among them only if it is on the GPU.
    pub pieces: Vec<Piece>,
    pub slots: usize,
    pub slot_bytes: usize,
    /// Room for one unpacked piece, or zero.
    pub scratch_bytes: usize,
}

/// Where a model's weights live, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Residency {
    /// On the GPU as they are.
    pub plain: u64,
    /// On the GPU, and unpacked at each use.
    pub packed: u64,
    /// In pinned memory, packed where that pays, and uploaded at each use.
    pub pinned: u64,
    /// Read from the checkpoint and uploaded at each use.
    pub disk: u64,
    /// All that counts against the GPU budget: resident weights, upload slots and room to unpack.
    pub vram: u64,
    /// All that counts against the host budget: pinned weights and staging for the disk.
    pub ram: u64,
}

impl Residency {
    /// What crosses the link in one pass through the model.
    pub fn streamed(&self) -> u64 {
        self.pinned + self.disk
    }
}

impl Layout {
    pub fn residency(&self, resident: usize) -> Residency {
        let sum = |location, packed: &[bool]| {
            let here = self.pieces.iter().filter(|piece| {
                piece.location == location && packed.contains(&piece.packed.is_some())
            });
            here.map(|piece| piece.bytes() as u64).sum::<u64>()
        };
        let (plain, packed) = (
            sum(Location::Gpu, &[false]) + resident as u64,
            sum(Location::Gpu, &[true]),
        );
        let (pinned, disk) = (
            sum(Location::Pinned, &[false, true]),
            sum(Location::Disk, &[false]),
        );
        let ring = (self.slots * self.slot_bytes) as u64;
        let vram = plain + packed + ring + self.scratch_bytes as u64;
        Residency {
            plain,
            packed,
            pinned,
            disk,
            vram,
            ram: pinned + if disk > 0 { ring } else { 0 },
        }
    }
}

impl Request {
    /// Plans the layout. `measure` gives the packed size of each piece that can be packed, and is
    /// called only if the model does not fit as it is.
    pub fn plan(
        &self,
        measure: impl FnOnce(&[Piece]) -> Result<Vec<Option<usize>>>,
    ) -> Result<Layout> {
        let piece = |(matrix, &(rows, columns))| Piece {
            matrix,
            rows: 0..rows,
            weights: rows * columns,
            element: self.element,
            location: Location::Gpu,
            packed: None,
        };
        let whole: Vec<_> = self.shapes.iter().enumerate().map(piece).collect();
        for kept in [&whole[..], &whole[..self.needed]] {
            if self.forced.is_none() && self.resident + total(kept) <= self.vram {
                return Ok(Layout {
                    pieces: kept.to_vec(),
                    ..Layout::default()
                });
            }
        }
        let (movable, fixed) = if let Some(count) = self.forced {
            whole.split_at(count)
        } else {
            (&whole[..self.needed], &[][..])
        };

        let widest = movable
            .iter()
            .map(|piece| self.element * ROW_STEP * self.shapes[piece.matrix].1)
            .fold(0, usize::max);
        let floor = (total(movable) / MOST_PIECES)
            .max(SMALLEST_PIECE)
            .max(widest)
            .min(largest(movable, Piece::bytes));
        let floor = floor.next_multiple_of(if self.packs {
            self.element * TILE
        } else {
            ALIGNMENT
        });
        let reserved = self.resident + total(fixed);
        let working = (self.slots.0 + usize::from(self.packs)) * floor;
        let least = reserved
            + if self.forced.is_some() {
                working
            } else {
                working.min(total(movable))
            };
        if self.vram < least {
            return Err(Error::Budget {
                what: "GPU memory",
                given: self.vram as u64,
                least: least as u64,
            });
        }

        let room = self.vram - reserved;
        let limit = (room / 32).min(self.ram / 8).min(LARGEST_PIECE).max(floor);
        let mut pieces: Vec<_> = movable
            .iter()
            .flat_map(|whole| whole.parts(limit))
            .collect();
        let sizes = measure(&pieces)?;
        for (piece, size) in pieces.iter_mut().zip(sizes) {
            let size = size.map(|size| size.next_multiple_of(ALIGNMENT));
            piece.packed = size.filter(|size| size * 10 <= piece.plain_bytes() * 9);
        }
        let mut layout = Layout {
            pieces,
            ..Layout::default()
        };
        let room = room - scratch_bytes(&layout.pieces);
        if self.forced.is_none() && total(&layout.pieces) <= room {
            unpack_some(&mut layout.pieces, room);
        } else if self.ram < self.slots.0 * floor {
            return Err(Error::Budget {
                what: "host memory",
                given: self.ram as u64,
                least: (self.slots.0 * floor) as u64,
            });
        } else {
            self.stream_some(&mut layout, room);
        }
        layout.scratch_bytes = scratch_bytes(&layout.pieces);
        layout.pieces.dedup_by(|next, piece| join(piece, next));
        layout.pieces.extend_from_slice(fixed);
        Ok(layout)
    }

    /// Keeps what fits in `room` beside the slots, pins what fits of the rest, and leaves the others on disk.
    fn stream_some(&self, layout: &mut Layout, room: usize) {
        let plain_slot = largest(&layout.pieces, Piece::plain_bytes);
        // Slots can be smaller when nothing comes unpacked from the disk.
        for (slot_bytes, staging) in [
            (largest(&layout.pieces, Piece::bytes), usize::MAX),
            (plain_slot, self.ram),
        ] {
            layout.slot_bytes = slot_bytes;
            layout.slots = (room.min(staging) / slot_bytes).min(self.slots.1);
            let left = if self.forced.is_some() {
                0
            } else {
                room - layout.slots * slot_bytes
            };
            let resident = spread(layout.pieces.iter().map(Piece::bytes), left);
            for (piece, resident) in layout.pieces.iter_mut().zip(resident) {
                piece.location = if resident {
                    Location::Gpu
                } else {
                    Location::Pinned
                };
            }
            if total(
                layout
                    .pieces
                    .iter()
                    .filter(|piece| piece.location == Location::Pinned),
            ) <= self.ram
            {
                return;
            }
        }
        let streamed: Vec<_> = layout
            .pieces
            .iter_mut()
            .filter(|piece| piece.location == Location::Pinned)
            .collect();
        let pinned = spread(
            streamed.iter().map(|piece| piece.bytes()),
            self.ram - layout.slots * plain_slot,
        );
        for (piece, _) in streamed
            .into_iter()
            .zip(pinned)
            .filter(|(_, pinned)| !pinned)
        {
            (piece.location, piece.packed) = (Location::Disk, None);
        }
    }
}

fn total<'a>(pieces: impl IntoIterator<Item = &'a Piece>) -> usize {
    pieces.into_iter().map(Piece::bytes).sum()
}

fn largest(pieces: &[Piece], bytes: impl Fn(&Piece) -> usize) -> usize {
    pieces.iter().map(bytes).fold(0, usize::max)
}

fn scratch_bytes(pieces: &[Piece]) -> usize {
    largest(pieces, |piece| {
        piece
            .packed
            .map_or(0, |_| piece.element * piece.weights.next_multiple_of(TILE))
    })
}

/// Spends what is left of `room` on keeping pieces as they are.
fn unpack_some(pieces: &mut [Piece], room: usize) {
    let plain = spread(
        pieces
            .iter()
            .map(|piece| piece.plain_bytes() - piece.bytes()),
        room - total(&*pieces),
    );
    for (piece, _) in pieces.iter_mut().zip(plain).filter(|(_, plain)| *plain) {
        piece.packed = None;
    }
}

/// Extends `piece` by `next`, if one product can cover both.
fn join(piece: &mut Piece, next: &Piece) -> bool {
    let plain = |piece: &Piece| piece.location == Location::Gpu && piece.packed.is_none();
    let joined = piece.matrix == next.matrix && plain(piece) && plain(next);
    if joined {
        piece.rows.end = next.rows.end;
        piece.weights += next.weights;
    }
    joined
}

/// Chooses items within `budget`, evenly along the list, until no other would fit.
fn spread(costs: impl Iterator<Item = usize>, budget: usize) -> Vec<bool> {
    let costs: Vec<_> = costs.collect();
    let share = budget as f64 / costs.iter().sum::<usize>().max(1) as f64;
    let mut chosen = vec![false; costs.len()];
    let mut spent = 0;
    // The first sweep keeps pace with the share, and the second fills what is left.
    for mut earned in [0.0, f64::INFINITY] {
        for (chosen, &cost) in chosen.iter_mut().zip(&costs) {
            earned += share * cost as f64;
            if !*chosen && (spent + cost / 2) as f64 <= earned && spent + cost <= budget {
                (*chosen, spent) = (true, spent + cost);
            }
        }
    }
    chosen
}

#[cfg(test)]
mod tests;
