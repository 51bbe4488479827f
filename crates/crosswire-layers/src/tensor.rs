//! A graph's buffer with a shape.

use std::fmt;
use std::ops::Range;

use crosswire::{Buffer, Element, Graph};

use crate::{Error, Result};

/// The most dimensions. The shape is stored in the handle, so that the handle is `Copy`.
const MAX_RANK: usize = 8;

/// A buffer of a graph, with a shape of up to 8 dimensions. Copying the handle copies no data.
///
/// Elements are packed in row-major order: the last dimension is the innermost. The shape `[]` is
/// a single number.
///
/// ```
/// use crosswire_layers::nn::Tensor;
///
/// let mut graph = crosswire::Gpu::software()?.graph();
/// let ids = Tensor::<i64>::new(&mut graph, "ids", &[2, 6])?;
/// assert_eq!(ids.reshape(&[3, 4])?.dims()?, [3, 4]);
/// let error = ids.reshape(&[5, 2]).unwrap_err().to_string();
/// assert_eq!(error, "a tensor of shape [2, 6] cannot take the shape [5, 2]: it has 12 elements");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy)]
pub struct Tensor<T> {
    buffer: Buffer<T>,
    sizes: [usize; MAX_RANK],
    rank: usize,
}

impl<T: Element> Tensor<T> {
    /// A tensor that belongs to one run, as [`Graph::buffer`] makes. A step must write it.
    pub fn new(graph: &mut Graph, label: impl Into<String>, shape: &[usize]) -> Result<Self> {
        let (label, len) = (label.into(), count(shape)?);
        Ok(Self::of(graph.buffer(label, len), shape))
    }

    /// Gives a shape to a buffer that has exactly as many elements.
    pub fn from_buffer(buffer: Buffer<T>, shape: &[usize]) -> Result<Self> {
        let (len, needed) = (buffer.len(), count(shape)?);
        if len != needed {
            return Err(Error::invalid(format!(
                "a buffer of {len} elements cannot take the shape {shape:?}, which has {needed}"
            )));
        }
        Ok(Self::of(buffer, shape))
    }

    fn of(buffer: Buffer<T>, shape: &[usize]) -> Self {
        let (mut sizes, rank) = ([0; MAX_RANK], shape.len());
        sizes[..rank].copy_from_slice(shape);
        Self {
            buffer,
            sizes,
            rank,
        }
    }

    /// The elements, for a step's arguments or [`Graph::output`].
    pub fn buffer(&self) -> Buffer<T> {
        self.buffer
    }

    /// The size of each dimension, outermost first.
    pub fn shape(&self) -> &[usize] {
        &self.sizes[..self.rank]
    }

    /// The shape as an array, if it has `N` dimensions: `let [n, h, w, c] = x.dims()?`.
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        let shape = self.shape();
        shape.try_into().map_err(|_| {
            Error::invalid(format!(
                "a tensor of shape {shape:?} was given where one of {N} dimensions is needed"
            ))
        })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.buffer.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    /// The same elements in the same order, with another shape. It adds no step.
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        let (own, len) = (self.shape(), self.len());
        if count(shape)? != len {
            return Err(Error::invalid(format!(
                "a tensor of shape {own:?} cannot take the shape {shape:?}: it has {len} elements"
            )));
        }
        Ok(Self::of(self.buffer, shape))
    }

    /// A range of the outermost dimension, such as some pictures of a batch. It adds no step.
    pub fn slice(mut self, range: Range<usize>) -> Result<Self> {
        let shape = self.shape();
        let Some(&outer) = shape.first().filter(|&&outer| range.end <= outer) else {
            return Err(self.no_slice(&range));
        };
        let taken = range.end.checked_sub(range.start);
        self.sizes[0] = taken.ok_or_else(|| self.no_slice(&range))?;
        let inner = self.len().checked_div(outer).unwrap_or(0);
        self.buffer = self.buffer.slice(range.start * inner..range.end * inner);
        Ok(self)
    }

    fn no_slice(&self, range: &Range<usize>) -> Error {
        let shape = self.shape();
        Error::invalid(format!(
            "a tensor of shape {shape:?} has no slice {range:?}"
        ))
    }

    /// Fails unless the tensor has this shape. The error calls it `what`, and gives both shapes.
    #[doc(hidden)]
    pub fn expect_shape(&self, what: impl fmt::Display, shape: &[usize]) -> Result<()> {
        let own = self.shape();
        if own != shape {
            return Err(Error::invalid(format!(
                "{what} has shape {own:?}, but needs {shape:?}"
            )));
        }
        Ok(())
    }
}

/// The number of elements in a shape.
fn count(shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_RANK {
        return Err(Error::invalid(format!(
            "the shape {shape:?} has more than {MAX_RANK} dimensions"
        )));
    }
    let count = (shape.iter()).try_fold(1usize, |count, &size| count.checked_mul(size));
    count.ok_or_else(|| Error::invalid(format!("the shape {shape:?} has too many elements")))
}

impl<T: Element> From<Tensor<T>> for Buffer<T> {
    fn from(tensor: Tensor<T>) -> Self {
        tensor.buffer
    }
}

impl<T: Element> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Tensor<{}>{:?}",
            crosswire::DType::of::<T>(),
            self.shape()
        )
    }
}
