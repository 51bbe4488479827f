//! The arithmetic that host twins share.

use rayon::prelude::*;

use crate::Float;
use crate::threads::in_own_pool;

/// Up to this many rows, packing the weights for a blocked product costs more than it saves.
const FEW_ROWS: usize = 3;
/// Weight rows that one task widens and multiplies.
const PANEL: usize = 96;

/// `x · weightᵀ` in `f32`, on all cores.
///
/// `x` is `rows × inputs` and `weight` is `outputs × inputs`, both row-major, as PyTorch stores
/// a linear layer. The result is `rows × outputs`.
///
/// # Panics
///
/// If `inputs` is zero or does not divide both lengths.
pub fn matmul<X: Float, W: Float>(x: &[X], weight: &[W], inputs: usize) -> Vec<f32> {
    assert!(
        inputs > 0 && x.len().is_multiple_of(inputs) && weight.len().is_multiple_of(inputs),
        "matrices of {} and {} elements do not have rows of {inputs}",
        x.len(),
        weight.len()
    );
    let widen = |row: usize, dst: &mut [f32]| W::widen(&weight[row * inputs..][..dst.len()], dst);
    in_own_pool(|| by_panels(&X::widened(x), &widen, inputs, weight.len() / inputs))
}

/// Widens weights into a slice, starting at a given row.
type Widen<'a> = &'a (dyn Fn(usize, &mut [f32]) + Sync);

fn by_panels(x: &[f32], widen: Widen, inputs: usize, outputs: usize) -> Vec<f32> {
    let rows = x.len() / inputs;
    let panels: Vec<Vec<f32>> = (0..outputs.div_ceil(PANEL))
        .into_par_iter()
        .map(|panel| {
            let first = panel * PANEL;
            let width = PANEL.min(outputs - first);
            let mut product = vec![0.0; rows * width];
            if rows <= FEW_ROWS {
                let mut weights = vec![0.0; inputs];
                for column in 0..width {
                    widen(first + column, &mut weights);
                    for (row, x) in x.chunks_exact(inputs).enumerate() {
                        product[row * width + column] = dot(x, &weights);
                    }
                }
            } else {
                let mut weights = vec![0.0; width * inputs];
                widen(first, &mut weights);
                blocked(x, &weights, inputs, &mut product);
            }
            product
        })
        .collect();

    let mut y = Vec::with_capacity(rows * outputs);
    for row in 0..rows {
        for panel in &panels {
            let width = panel.len() / rows;
            y.extend_from_slice(&panel[row * width..][..width]);
        }
    }
    y
}

fn blocked(x: &[f32], weight: &[f32], inputs: usize, y: &mut [f32]) {
    let (rows, outputs) = (x.len() / inputs, weight.len() / inputs);
    assert_eq!(y.len(), rows * outputs);
    let (k, n) = (inputs as isize, outputs as isize);
    let (a, b, c) = (x.as_ptr(), weight.as_ptr(), y.as_mut_ptr());
    // SAFETY: with these strides the three matrices lie within their slices, whose lengths gave
    // the dimensions, and `y` is borrowed exclusively.
    unsafe { matrixmultiply::sgemm(rows, inputs, outputs, 1.0, a, k, 1, b, 1, k, 0.0, c, n, 1) };
}

/// The dot product of two slices, over the shorter one's length.
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    // Separate sums let the compiler use vector instructions without reordering additions.
    const LANES: usize = 16;
    let len = a.len().min(b.len());
    let (a, a_rest) = a[..len].as_chunks::<LANES>();
    let (b, b_rest) = b[..len].as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| a * b);
    sums.into_iter().chain(rest).sum()
}

/// GELU's tanh form. (1 + tanh z) / 2 is the sigmoid of 2z, which is cheaper.
pub fn gelu_tanh(x: f32) -> f32 {
    x / (1.0 + (-1.595_769 * (x + 0.044_715 * x * x * x)).exp())
}

#[cfg(test)]
mod tests {
    use half::bf16;

    use super::*;

    #[test]
    fn products_of_few_and_many_rows_match_the_definition() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut random = |len| Vec::from_iter((0..len).map(|_| 4.0 * rng.f32() - 2.0));
        for (rows, inputs, outputs) in [(1, 37, 200), (3, 16, 1), (4, 1, 97), (50, 70, 193)] {
            let x = random(rows * inputs);
            let weight = bf16::narrowed(&random(outputs * inputs));
            let y = matmul(&x, &weight, inputs);
            assert_eq!(y.len(), rows * outputs);
            for (i, found) in y.iter().enumerate() {
                let terms = x[i / outputs * inputs..]
                    .iter()
                    .zip(&weight[i % outputs * inputs..]);
                let expected: f32 = terms.take(inputs).map(|(x, w)| x * w.to_f32()).sum();
                assert!((found - expected).abs() < 1e-4, "{rows} rows, element {i}");
            }
        }
    }
}
