//! The linear layer, on cuBLASLt.

use crosswire::{Buffer, Graph};

use super::{Activation, Layers, elements, expect_len, invalid, rows};
use crate::blas::{Operands, Product};
use crate::{Float, Result, host};

/// The weights of `y = x · weightᵀ + bias`.
#[derive(Clone, Copy)]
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
        if graph.gpu().raw_cuda_context().map(<*mut _>::addr) != self.context {
            return Err(invalid(name, "the layers were made on another `Gpu`"));
        }
        let outputs = rows(name, "the weight", weight.len(), inputs)?;
        expect_len(name, "the bias", bias.map(|bias| bias.len()), outputs)?;
        let product = Product {
            rows: rows(name, "the input", x.len(), inputs)?,
            inputs,
            outputs,
            dtype: T::DTYPE,
            output_dtype: T::DTYPE,
            accumulate: false,
            gelu: activation == Some(Activation::GeluTanh),
        };
        let y = graph.buffer::<T>(name, elements(name, &[product.rows, outputs])?);
        let workspace = graph.buffer::<u8>(format!("{name} workspace"), self.workspace_bytes);

        let blas = self.blas.clone();
        let arguments = (
            x.read(),
            weight.read(),
            bias.map(|bias| bias.read()),
            y.write(),
            workspace.write(),
        );
        let step = graph
            .cuda(
                name,
                arguments,
                move |cuda, (x, weight, bias, y, workspace)| {
                    let operands = Operands {
                        x: x.ptr(),
                        weight: weight.ptr(),
                        bias: bias.map(|bias| bias.ptr()),
                        y: y.ptr(),
                        workspace: workspace.ptr(),
                        workspace_bytes: workspace.len(),
                    };
                    // SAFETY: the step's context is current, and `product` came from the lengths of
                    // these buffers, which the graph keeps until the step has run.
                    Ok(unsafe { blas.matmul(cuda.raw_stream(), product, operands) }?)
                },
            )
            .twin(move |_, (x, weight, bias, y, _)| {
                twin(product, x, weight, bias, y);
                Ok(())
            });
        // SAFETY: the product uses only the views and cuBLASLt's handle, which is never destroyed.
        unsafe { step.replayable() };

        match activation {
            Some(activation) if !product.gelu => {
                self.activate(graph, &format!("{name} activation"), y, activation)
            }
            _ => Ok(y),
        }
    }
}

fn twin<T: Float>(product: Product, x: &[T], weight: &[T], bias: Option<&[T]>, y: &mut [T]) {
    let mut sums = host::matmul(x, weight, product.inputs);
    if let Some(bias) = bias.map(T::widened) {
        for (sum, bias) in sums.iter_mut().zip(bias.iter().cycle()) {
            *sum += bias;
        }
    }
    if product.gelu {
        for sum in &mut sums {
            *sum = Activation::GeluTanh.apply(*sum);
        }
    }
    T::narrow(&sums, y);
}
