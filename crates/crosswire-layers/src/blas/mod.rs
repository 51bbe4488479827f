//! Matrix products as steps: cuBLASLt, which is loaded when first needed, and its host twin.

mod handle;
mod product;
mod sys;

use std::sync::Arc;

use crosswire::{Buffer, Graph};
use parking_lot::Mutex;

use crate::{Float, host};
pub use product::Epilogue;
use product::{Choices, Operands, Product};

/// The buffers of `y = x · weightᵀ + bias`, row-major. `Y` is `T`, or `f32` without a bias.
pub struct Matrices<T, Y> {
    pub x: Buffer<T>,
    pub weight: Buffer<T>,
    /// The length of a row of `x` and of `weight`.
    pub inputs: usize,
    pub bias: Option<Buffer<Y>>,
    pub y: Buffer<Y>,
}

/// Scratch memory that lets cuBLASLt choose its faster algorithms.
#[derive(Clone, Copy)]
pub struct Workspace(Buffer<u8>);

pub fn workspace(graph: &mut Graph, name: impl Into<String>) -> Workspace {
    let bytes = if graph.gpu().is_software() {
        256
    } else {
        4 << 20
    };
    Workspace(graph.buffer(name, bytes))
}

/// Remembers the algorithm for each shape. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Blas(Arc<Mutex<Choices>>);

impl Blas {
    /// Adds the step. Panics unless the lengths agree, which is for the caller to check.
    pub fn multiply<T: Float, Y: Float>(
        &self,
        graph: &mut Graph,
        name: &str,
        matrices: Matrices<T, Y>,
        epilogue: Epilogue,
        Workspace(workspace): Workspace,
    ) {
        let Matrices {
            x,
            weight,
            inputs,
            bias,
            y,
        } = matrices;
        let (rows, outputs) = (x.len() / inputs, weight.len() / inputs);
        assert!(y.len() == rows * outputs && bias.is_none_or(|bias| bias.len() == outputs));
        let product = Product {
            rows,
            inputs,
            outputs,
            dtype: T::DTYPE,
            output_dtype: Y::DTYPE,
            epilogue,
        };

        let y = if epilogue == Epilogue::Add {
            y.update()
        } else {
            y.write()
        };
        let arguments = (
            x.read(),
            weight.read(),
            bias.map(Buffer::read),
            y,
            workspace.write(),
        );
        let choices = self.0.clone();
        let step = graph.cuda(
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
                // SAFETY: the step's context is current, and `product` came from the lengths of these
                // buffers, which the graph keeps until the step has run.
                Ok(unsafe { choices.lock().matmul(cuda.raw_stream(), product, operands) }?)
            },
        );
        let step = step.twin(move |_, (x, weight, bias, y, _)| {
            twin(product, x, weight, bias, y);
            Ok(())
        });
        // SAFETY: the product uses only the views and cuBLASLt's handle, which is never destroyed.
        // The handle is created by a step's first call, and that is not captured.
        unsafe { step.replayable() };
    }
}

fn twin<T: Float, Y: Float>(
    product: Product,
    x: &[T],
    weight: &[T],
    bias: Option<&[Y]>,
    y: &mut [Y],
) {
    let mut sums = host::matmul(x, weight, product.inputs);
    let mut add = |terms: &[Y]| {
        for (sum, term) in sums.iter_mut().zip(Y::widened(terms).iter().cycle()) {
            *sum += term;
        }
    };
    add(bias.unwrap_or_default());
    match product.epilogue {
        Epilogue::Store => {}
        Epilogue::Add => add(y),
        Epilogue::Gelu => sums.iter_mut().for_each(|sum| *sum = host::gelu_tanh(*sum)),
    }
    Y::narrow(&sums, y);
}
