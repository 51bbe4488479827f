//! The linear layer, on cuBLASLt.

use crosswire::{Buffer, Graph};

use super::{Activation, Layers};
use crate::blas::{self, Epilogue, Matrices};
use crate::check::{elements, expect_len, rows};
use crate::{Float, Result};

/// The weights of `y = x · weightᵀ + bias`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Linear<T: Float> {
    pub(super) weight: Buffer<T>,
    pub(super) inputs: usize,
    bias: Option<Buffer<T>>,
    activation: Option<Activation>,
}

impl<T: Float> Linear<T> {
    /// `weight` is `outputs × inputs`, as PyTorch stores it. Multiples of 8 are fastest.
    pub fn new(weight: Buffer<T>, inputs: usize) -> Self {
        Self {
            weight,
            inputs,
            bias: None,
            activation: None,
        }
    }

    /// Adds one value an output, within the product.
    pub fn bias(mut self, bias: Buffer<T>) -> Self {
        self.bias = Some(bias);
        self
    }

    /// Applies an activation to the result. [`Activation::GeluTanh`] happens within the product;
    /// the others take a step of their own.
    pub fn then(mut self, activation: Activation) -> Self {
        self.activation = Some(activation);
        self
    }
}

impl<T: Float> Layers<T> {
    /// Multiplies `rows × inputs` into `rows × outputs`.
    pub fn linear(
        &self,
        graph: &mut Graph,
        name: &str,
        x: Buffer<T>,
        linear: Linear<T>,
    ) -> Result<Buffer<T>> {
        let Linear {
            weight,
            inputs,
            bias,
            activation,
        } = linear;
        let outputs = rows(name, "the weight", weight.len(), inputs)?;
        expect_len(name, "the bias", bias.map(|bias| bias.len()), outputs)?;
        let rows = rows(name, "the input", x.len(), inputs)?;
        let y = graph.buffer::<T>(name, elements(name, &[rows, outputs])?);
        let workspace = blas::workspace(graph, format!("{name} workspace"));
        let gelu = activation == Some(Activation::GeluTanh);
        let epilogue = if gelu {
            Epilogue::Gelu
        } else {
            Epilogue::Store
        };
        let matrices = Matrices {
            x,
            weight,
            inputs,
            bias,
            y,
        };
        self.blas
            .multiply(graph, name, matrices, epilogue, workspace);

        match activation {
            Some(activation) if !gelu => {
                self.activate(graph, &format!("{name} activation"), y, activation)
            }
            _ => Ok(y),
        }
    }
}
