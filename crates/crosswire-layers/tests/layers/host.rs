//! The host's matrix product.

use crosswire_layers::{Float, host};
use half::bf16;

use crate::tensors::random;

#[test]
fn products_of_few_and_many_rows_match_the_definition() {
    for (rows, inputs, outputs) in [(1, 37, 200), (3, 16, 1), (4, 1, 97), (50, 70, 193)] {
        let x = random(1, rows * inputs, 1.0);
        let weight = bf16::narrowed(&random(2, outputs * inputs, 1.0));
        let y = host::matmul(&x, &weight, inputs);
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
