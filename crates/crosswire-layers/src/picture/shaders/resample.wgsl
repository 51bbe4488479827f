// Antialiased resampling along one axis, as Pillow does it.
// Needs RADIUS: 0 for the nearest pixel, 1 for bilinear, 2 for bicubic and 3 for Lanczos.

struct Placement {
    start: u32,
    stride: u32,
    corner: vec2<u32>,
    size: vec2<u32>,
    origin: vec2<f32>,
    extent: vec2<f32>,
}

// The source pixels from `first` up to `end`. There are none outside the picture.
struct Taps {
    first: u32,
    end: u32,
    centre: f32,
    step: f32,
}

fn find_taps(origin: f32, extent: f32, source_len: u32, index: u32, len: u32) -> Taps {
    let scale = extent / f32(len);
    let centre = origin + (f32(index) + 0.5) * scale;
    if centre < 0.0 || centre >= f32(source_len) {
        return Taps(0u, 0u, centre, 1.0);
    }
    if RADIUS == 0u {
        return Taps(u32(centre), u32(centre) + 1u, centre, 1.0);
    }
    let stretch = max(scale, 1.0);
    let reach = f32(RADIUS) * stretch;
    let first = u32(max(centre - reach + 0.5, 0.0));
    return Taps(first, min(u32(centre + reach + 0.5), source_len), centre, 1.0 / stretch);
}

fn tap_weight(taps: Taps, at: u32) -> f32 {
    let x = abs(f32(at) + 0.5 - taps.centre) * taps.step;
    switch RADIUS {
        case 0u: {
            return 1.0;
        }
        case 1u: {
            return max(1.0 - x, 0.0);
        }
        case 2u: {
            let near = (1.5 * x - 2.5) * x * x + 1.0;
            let far = ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0;
            return select(select(0.0, far, x < 2.0), near, x < 1.0);
        }
        default: {
            // Near zero the quotient's limit is used, since a GPU's sine is coarse there.
            let angle = 3.14159265 * x;
            let lobe = 3.0 * sin(angle) * sin(angle / 3.0) / (angle * angle);
            return select(select(0.0, lobe, x < 3.0), 1.0, x < 0.005);
        }
    }
}
