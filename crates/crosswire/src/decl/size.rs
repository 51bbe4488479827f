//! How many threads a shader or kernel runs.

use super::inputs::{InputId, Param};
use crate::error::{Result, ensure};

/// One dimension of a [`Size`], or a count: a number, or a `Param<u32>` that each run sets.
#[derive(Clone, Copy, Debug)]
pub struct Count(pub(crate) Amount);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Amount {
    /// Wide enough for any number that converts, so that `compile` can refuse it by its value.
    Fixed(i128),
    PerRun(InputId),
}

/// The size of a dispatch or launch: a count of threads, or a tuple or array of two or three.
///
/// Whole blocks run, so threads past the count run too unless the code checks. A size of 0 runs
/// nothing.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub(crate) counts: [Count; 3],
    /// Whether the counts are of blocks rather than threads.
    in_blocks: bool,
    pub(crate) block: [u32; 3],
    pub(crate) shared_bytes: u32,
}

impl Size {
    /// A grid of `blocks`, each of `block` threads. A shader's blocks are its workgroups.
    pub fn blocks(blocks: impl Into<Self>, block: [u32; 3]) -> Self {
        let in_blocks = true;
        Self {
            in_blocks,
            block,
            ..blocks.into()
        }
    }

    /// Sets a kernel's block, which is otherwise 256, 16x16 or 8x8x4 threads.
    #[must_use]
    pub fn block(self, block: [u32; 3]) -> Self {
        Self { block, ..self }
    }

    /// Gives each of a kernel's blocks dynamic shared memory.
    #[must_use]
    pub fn shared(self, shared_bytes: u32) -> Self {
        Self {
            shared_bytes,
            ..self
        }
    }

    fn of(counts: [Count; 3], block: [u32; 3]) -> Self {
        Self {
            counts,
            in_blocks: false,
            block,
            shared_bytes: 0,
        }
    }

    /// The blocks in each dimension, which must be within `most`.
    pub(crate) fn grid(&self, value: impl Fn(InputId) -> u32, most: [u32; 3]) -> Result<[u32; 3]> {
        let mut grid = [0; 3];
        for axis in 0..3 {
            let count = self.counts[axis].get(&value);
            let (name, most) = (["x", "y", "z"][axis], most[axis]);
            ensure!(count >= 0, "its size in {name} is negative: {count}");
            let per_block = if self.in_blocks {
                1
            } else {
                self.block[axis].max(1)
            };
            let blocks = count.unsigned_abs().div_ceil(per_block.into());
            ensure!(
                blocks <= most.into(),
                "its size in {name} takes {blocks} blocks, but the device allows {most}\n\
                 help: use larger blocks or another dimension, or loop within each thread"
            );
            grid[axis] = blocks as u32;
        }
        Ok(grid)
    }

    /// The threads that were asked for in each dimension.
    pub(crate) fn threads(&self, value: impl Fn(InputId) -> u32) -> [usize; 3] {
        std::array::from_fn(|axis| {
            let per_count = if self.in_blocks { self.block[axis] } else { 1 };
            (self.counts[axis].get(&value) as usize).saturating_mul(per_count as usize)
        })
    }
}

impl Count {
    pub(crate) const ONE: Self = Self(Amount::Fixed(1));

    pub(crate) fn get(self, value: impl Fn(InputId) -> u32) -> i128 {
        match self.0 {
            Amount::Fixed(count) => count,
            Amount::PerRun(input) => value(input).into(),
        }
    }

    pub(crate) fn input(self) -> Option<InputId> {
        match self.0 {
            Amount::Fixed(_) => None,
            Amount::PerRun(input) => Some(input),
        }
    }
}

macro_rules! counts {
    ($($number:ty),*) => {$(
        impl From<$number> for Count {
            fn from(count: $number) -> Self {
                Self(Amount::Fixed(count as i128))
            }
        }
    )*};
}
counts!(usize, u64, u32, i32);

impl From<Param<u32>> for Count {
    fn from(count: Param<u32>) -> Self {
        Self(Amount::PerRun(count.0))
    }
}

impl<X: Into<Count>> From<X> for Size {
    fn from(x: X) -> Self {
        Self::of([x.into(), Count::ONE, Count::ONE], [256, 1, 1])
    }
}

impl<X: Into<Count>, Y: Into<Count>> From<(X, Y)> for Size {
    fn from((x, y): (X, Y)) -> Self {
        Self::of([x.into(), y.into(), Count::ONE], [16, 16, 1])
    }
}

impl<X: Into<Count>, Y: Into<Count>, Z: Into<Count>> From<(X, Y, Z)> for Size {
    fn from((x, y, z): (X, Y, Z)) -> Self {
        Self::of([x.into(), y.into(), z.into()], [8, 8, 4])
    }
}

impl<X: Into<Count>> From<[X; 2]> for Size {
    fn from([x, y]: [X; 2]) -> Self {
        (x, y).into()
    }
}

impl<X: Into<Count>> From<[X; 3]> for Size {
    fn from([x, y, z]: [X; 3]) -> Self {
        (x, y, z).into()
    }
}
