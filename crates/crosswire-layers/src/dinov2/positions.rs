//! Resizes the grid of position embeddings as PyTorch's bicubic `interpolate` does.

/// Resizes `side × side` rows to `down × across` rows.
pub(super) fn interpolate(
    grid: &[f32],
    side: usize,
    [across, down]: [usize; 2],
    antialias: bool,
) -> Vec<f32> {
    let width = grid.len() / (side * side);
    let mut resized = vec![0.0; down * across * width];
    for (index, row) in resized.chunks_exact_mut(width).enumerate() {
        let columns = taps(side, across, index % across, antialias);
        for (y, y_weight) in taps(side, down, index / across, antialias) {
            for &(x, x_weight) in &columns {
                for (sum, value) in row.iter_mut().zip(&grid[(y * side + x) * width..]) {
                    *sum += y_weight * x_weight * value;
                }
            }
        }
    }
    resized
}

/// The source indices and weights that make up element `index` when `from` become `to`.
fn taps(from: usize, to: usize, index: usize, antialias: bool) -> Vec<(usize, f32)> {
    let scale = from as f32 / to as f32;
    let centre = (index as f32 + 0.5) * scale - 0.5;
    // Antialiasing changes the cubic and the edges too: it drops taps where the other repeats.
    let (sharpness, stretch) = if antialias {
        (-0.5, scale.max(1.0))
    } else {
        (-0.75, 1.0)
    };
    let last = from as isize - 1;
    let reach = (centre - 2.0 * stretch).ceil() as isize..=(centre + 2.0 * stretch) as isize;
    let taps: Vec<_> = reach
        .filter(|at| !antialias || (0..=last).contains(at))
        .map(|at| {
            (
                at.clamp(0, last) as usize,
                cubic((at as f32 - centre) / stretch, sharpness),
            )
        })
        .collect();
    let total: f32 = taps.iter().map(|(_, weight)| weight).sum();
    taps.into_iter()
        .map(|(at, weight)| (at, weight / total))
        .collect()
}

/// Keys' cubic convolution kernel.
fn cubic(x: f32, a: f32) -> f32 {
    match x.abs() {
        x if x < 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
        x if x < 2.0 => a * (((x - 5.0) * x + 8.0) * x - 4.0),
        _ => 0.0,
    }
}
