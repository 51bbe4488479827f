//! Loads matrices into the locations that the planner chose.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use crosswire::{CompiledKernel, Gpu, Persistent, Pinned};
use rayon::prelude::*;

use super::matrix::Matrix;
use super::packing::{self, Packing};
use super::pinning::{self, Pin, Pins};
use super::residency::{Layout, Location, Piece, Request, Residency};
use crate::{Error, Float, Result};

/// Pieces share allocations of about this size, since drivers limit both their number and their size.
const ARENA_BYTES: usize = 1 << 30;
/// Enough pieces on their way to the GPU for a dozen threads to pack.
const STAGING_BYTES: usize = 384 << 20;

pub(super) enum Source {
    Gpu { arena: usize, offset: usize },
    Pinned(Pinned<u8>),
    Disk,
}

/// Is told the bytes that are loaded, and their total.
pub(crate) type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// A model's matrices, each on the GPU, in pinned memory or on the disk.
pub(crate) struct Store<T> {
    pub residency: Residency,
    pub(super) matrices: Vec<Matrix>,
    packing: Packing,
    pub(super) layout: Layout,
    /// One for each piece of the layout.
    pub(super) sources: Vec<Source>,
    pub(super) arenas: Vec<Persistent<u8>>,
    /// If any piece is packed, the kernel that unpacks and its threads for each tile.
    pub(super) unpacker: Option<(CompiledKernel, usize)>,
    element: PhantomData<T>,
}

impl<T: Float> Store<T> {
    /// Plans and loads. `request` has the matrices' shapes, and `packing` is one that suits `T`.
    pub fn load(
        gpu: &Gpu,
        matrices: &[Matrix],
        request: &Request,
        packing: Packing,
        pin: Pin,
        progress: Progress,
    ) -> Result<Self> {
        pinning::within_the_limit(request.ram, pin, |ram, pins| {
            let request = Request {
                ram,
                ..request.clone()
            };
            Self::load_within(gpu, matrices, &request, packing, pins, progress)
        })
    }

    fn load_within(
        gpu: &Gpu,
        matrices: &[Matrix],
        request: &Request,
        packing: Packing,
        pins: &Pins,
        progress: Progress,
    ) -> Result<Self> {
        let measure = |piece: &Piece| packed_bytes::<T>(&matrices[piece.matrix], piece, packing);
        let layout = request.plan(|pieces| pieces.par_iter().map(measure).collect())?;
        let (kernel, threads) = packing::unpacker::<T>(packing);
        let kernel = (layout.scratch_bytes > 0)
            .then(|| gpu.kernel(kernel))
            .transpose()?;
        let mut store = Self {
            residency: layout.residency(request.resident),
            matrices: matrices.to_vec(),
            packing,
            sources: layout.pieces.iter().map(|_| Source::Disk).collect(),
            layout,
            arenas: Vec::new(),
            unpacker: kernel.map(|kernel| (kernel, threads)),
            element: PhantomData,
        };

        let Residency {
            plain,
            packed,
            pinned,
            ..
        } = store.residency;
        let done = AtomicU64::new(request.resident as u64);
        let report = |bytes: usize| {
            let done = done.fetch_add(bytes as u64, Ordering::Relaxed) + bytes as u64;
            progress(done, plain + packed + pinned);
        };
        store.load_resident(gpu, request.ram, pins, &report)?;
        store.load_pinned(pins, &report)?;
        Ok(store)
    }

    /// The pieces of one location, each with its index, in groups that share an allocation.
    fn arenas_for(&self, location: Location) -> Vec<Vec<(usize, Piece)>> {
        let here = self
            .layout
            .pieces
            .iter()
            .cloned()
            .enumerate()
            .filter(|(_, piece)| piece.location == location);
        groups(here, ARENA_BYTES)
    }

    /// Fills the GPU's arenas through one staging buffer, which is gone before any weights are pinned.
    fn load_resident(
        &mut self,
        gpu: &Gpu,
        ram: usize,
        pins: &Pins,
        report: &(impl Fn(usize) + Sync),
    ) -> Result<()> {
        let Residency { plain, packed, .. } = self.residency;
        let limit = ram.min(STAGING_BYTES).min((plain + packed) as usize);
        let mut staging = pins.passing(limit.max(1))?;
        for members in self.arenas_for(Location::Gpu) {
            let arena =
                gpu.persistent::<u8>(format!("weights {}", self.arenas.len()), bytes(&members))?;
            let parts = members
                .iter()
                .flat_map(|(index, piece)| piece.parts(limit).map(|part| (*index, part)));
            let mut offset = 0;
            for wave in groups(parts, limit) {
                let len = bytes(&wave);
                if staging.len() < len {
                    staging = pins.passing(len)?;
                }
                self.fill_all(&wave, &mut staging, report)?;
                let (filled, mut graph) = (staging.freeze(), gpu.graph());
                let place = graph.import(&arena).slice(offset..offset + len);
                graph.upload_pinned("load weights", place, filled.slice(..len));
                graph.compile()?.submit(())?.wait()?;
                staging = filled.thaw().or_else(|shared| pins.passing(shared.len()))?;
                offset += len;
            }
            let number = self.arenas.len();
            self.settle(&members, |bytes| Source::Gpu {
                arena: number,
                offset: bytes.start,
            });
            self.arenas.push(arena);
        }
        Ok(())
    }

    fn load_pinned(&mut self, pins: &Pins, report: &(impl Fn(usize) + Sync)) -> Result<()> {
        for members in self.arenas_for(Location::Pinned) {
            let mut arena = pins.kept(bytes(&members))?;
            self.fill_all(&members, &mut arena, report)?;
            let arena = arena.freeze();
            self.settle(&members, |bytes| Source::Pinned(arena.slice(bytes)));
        }
        Ok(())
    }

    /// Records the sources of pieces that follow each other in an arena.
    fn settle(&mut self, members: &[(usize, Piece)], source: impl Fn(Range<usize>) -> Source) {
        let mut start = 0;
        for (index, piece) in members {
            self.sources[*index] = source(start..start + piece.bytes());
            start += piece.bytes();
        }
    }

    /// Writes pieces one after another, in parallel.
    fn fill_all(
        &self,
        pieces: &[(usize, Piece)],
        mut dst: &mut [u8],
        report: &(impl Fn(usize) + Sync),
    ) -> Result<()> {
        let places: Vec<_> = pieces
            .iter()
            .map_while(|(_, piece)| dst.split_off_mut(..piece.bytes()))
            .collect();
        let fill = |((_, piece), place): (&(_, Piece), _)| {
            self.fill(piece, place).map(|()| report(piece.bytes()))
        };
        pieces
            .par_iter()
            .zip(places)
            .with_max_len(1)
            .try_for_each(fill)
    }

    /// Writes a piece as it is stored.
    fn fill(&self, piece: &Piece, dst: &mut [u8]) -> Result<()> {
        let matrix = &self.matrices[piece.matrix];
        if piece.packed.is_none() {
            return matrix.read::<T>(
                piece.rows.start,
                &mut bytemuck::cast_slice_mut(dst)[..piece.weights],
            );
        }
        let weights = matrix.to_tiles::<T>(piece.rows.clone())?;
        if self.packing == Packing::Int8 {
            packing::pack_int8(&weights, dst);
            return Ok(());
        }
        let changed = || Error::file(matrix.path(), "changed while it was being loaded");
        packing::pack_lossless(bytemuck::cast_slice(&weights), dst).ok_or_else(changed)
    }

    /// How many pieces are uploaded at each use.
    pub fn streamed_pieces(&self) -> usize {
        self.layout
            .pieces
            .iter()
            .filter(|piece| piece.location != Location::Gpu)
            .count()
    }

    /// Whether a graph needs buffers of its own for weights, which count against the budget.
    pub fn needs_slots(&self) -> bool {
        self.layout.slots > 0 || self.layout.scratch_bytes > 0
    }
}

fn bytes(pieces: &[(usize, Piece)]) -> usize {
    pieces.iter().map(|(_, piece)| piece.bytes()).sum()
}

/// Runs of pieces that take at most `limit` bytes. A larger piece is alone.
fn groups(pieces: impl Iterator<Item = (usize, Piece)>, limit: usize) -> Vec<Vec<(usize, Piece)>> {
    let mut groups: Vec<Vec<_>> = Vec::new();
    for member in pieces {
        match groups.last_mut() {
            Some(group) if bytes(group) + member.1.bytes() <= limit => group.push(member),
            _ => groups.push(vec![member]),
        }
    }
    groups
}

fn packed_bytes<T: Float>(
    matrix: &Matrix,
    piece: &Piece,
    packing: Packing,
) -> Result<Option<usize>> {
    Ok(match packing {
        Packing::Int8 => Some(packing::int8_bytes(piece.weights)),
        Packing::Lossless => Some(packing::lossless_bytes(bytemuck::cast_slice(
            &matrix.to_tiles::<T>(piece.rows.clone())?,
        ))),
        Packing::None => None,
    })
}
