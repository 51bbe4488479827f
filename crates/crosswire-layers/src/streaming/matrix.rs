//! A checkpoint's tensors, joined into the unit that is planned and loaded.

use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;

use super::packing::whole_tiles;
use crate::{Float, Result, Tensor};

/// Tensors that are read as one matrix.
#[derive(Clone, Debug)]
pub(crate) struct Matrix {
    pub parts: Vec<Tensor>,
    order: Order,
    pub rows: usize,
    pub columns: usize,
}

#[derive(Clone, Debug)]
enum Order {
    /// The parts follow each other.
    Stacked,
    /// Two parts take turns row by row.
    Interleaved,
    /// There is one row, in which each part has its start. Zeros fill the gaps.
    Placed(Vec<usize>),
}

impl Matrix {
    /// One row of `len`, which holds each tensor at the position that comes with it.
    pub fn placed(parts: impl Iterator<Item = (usize, Tensor)>, len: usize) -> Self {
        let (starts, parts) = parts.unzip();
        Self {
            parts,
            order: Order::Placed(starts),
            rows: 1,
            columns: len,
        }
    }

    /// Joins tensors with the same number of columns. A vector has one.
    pub fn new(parts: Vec<Tensor>, interleaved: bool) -> Self {
        let rows = parts.iter().map(|part| part.shape()[0]).sum();
        let columns = parts[0].shape().get(1).copied().unwrap_or(1);
        Self {
            parts,
            order: if interleaved {
                Order::Interleaved
            } else {
                Order::Stacked
            },
            rows,
            columns,
        }
    }

    /// Fills `dst` with whole rows from `first` on. Of an interleaved matrix, both are even.
    pub fn read<T: Float>(&self, first: usize, mut dst: &mut [T]) -> Result<()> {
        let columns = self.columns;
        if let Order::Placed(starts) = &self.order {
            bytemuck::fill_zeroes(dst);
            let mut parts = self.parts.iter().zip(starts);
            return parts
                .try_for_each(|(part, &start)| part.read(0, &mut dst[start..][..part.len()]));
        }
        if let Order::Interleaved = self.order {
            // Pairs of rows that one thread reads and interleaves within its cache.
            let pairs = ((1 << 17) / columns).max(1);
            return dst
                .par_chunks_mut(2 * pairs * columns)
                .enumerate()
                .try_for_each(|(i, dst)| {
                    let mut rows: Vec<T> = bytemuck::zeroed_vec(dst.len() / 2);
                    for (turn, part) in self.parts.iter().enumerate() {
                        part.read((first / 2 + i * pairs) * columns, &mut rows)?;
                        let places = dst.chunks_exact_mut(columns).skip(turn).step_by(2);
                        places
                            .zip(rows.chunks_exact(columns))
                            .for_each(|(place, row)| place.copy_from_slice(row));
                    }
                    Ok(())
                });
        }
        let mut skip = first * columns;
        for part in &self.parts {
            let start = skip.min(part.len());
            let (here, rest) = dst.split_at_mut(dst.len().min(part.len() - start));
            part.read(start, here)?;
            (dst, skip) = (rest, skip - start);
        }
        Ok(())
    }

    pub fn to_vec<T: Float>(&self, rows: Range<usize>) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(rows.len() * self.columns);
        self.read(rows.start, &mut values)?;
        Ok(values)
    }

    /// The rows, extended to whole tiles.
    pub fn to_tiles<T: Float>(&self, rows: Range<usize>) -> Result<Vec<T>> {
        self.to_vec(rows).map(whole_tiles)
    }

    /// The file that holds its first rows.
    pub fn path(&self) -> &Path {
        self.parts[0].path()
    }
}
