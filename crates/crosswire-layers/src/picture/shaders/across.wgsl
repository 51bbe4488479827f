// The first pass of a resize: each row of a picture's window becomes WIDTH texels.
// Needs WIDTH, ROWS, `load`, `Texel` and `to_texel`.

// A thread computes each weight once for four rows, which are the columns of a matrix.
const ROWS_A_THREAD = 4u;

@group(0) @binding(1) var<storage, read> placements: array<Placement>;
@group(0) @binding(2) var<storage, read_write> narrowed: array<Texel>;

@compute @workgroup_size(32, 4)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let placement = placements[id.z];
    let top = id.y * ROWS_A_THREAD;
    if id.x >= WIDTH || top >= placement.size.y {
        return;
    }
    let taps = find_taps(placement.origin.x, placement.extent.x, placement.size.x, id.x, WIDTH);
    let y = placement.corner.y + min(top + vec4(0u, 1u, 2u, 3u), vec4(placement.size.y - 1u));
    var sums: mat4x4<f32>;
    var total = 0.0;
    for (var x = taps.first; x < taps.end; x++) {
        let weight = tap_weight(taps, x);
        total += weight;
        let column = placement.corner.x + x;
        sums += weight * mat4x4(
            load(id.z, placement, vec2(column, y[0])),
            load(id.z, placement, vec2(column, y[1])),
            load(id.z, placement, vec2(column, y[2])),
            load(id.z, placement, vec2(column, y[3])),
        );
    }
    for (var row = 0u; row < ROWS_A_THREAD; row++) {
        if top + row < placement.size.y {
            narrowed[(id.z * ROWS + top + row) * WIDTH + id.x] = to_texel(sums[row] / max(total, 1e-6));
        }
    }
}
