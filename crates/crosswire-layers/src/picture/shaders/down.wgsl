// The second pass of a resize, with the normalisation. A thread makes one 32-bit word of the tensor.
// Needs tensor.wgsl, ROWS, COUNT, `Texel`, `from_texel` and `settle`.

@group(0) @binding(0) var<storage, read> narrowed: array<Texel>;
@group(0) @binding(1) var<storage, read> placements: array<Placement>;
@group(0) @binding(2) var<storage, read_write> tensor: array<u32>;

fn element(index: u32) -> f32 {
    let at = locate(min(index, COUNT - 1u));
    let placement = placements[at.picture];
    let taps = find_taps(placement.origin.y, placement.extent.y, placement.size.y, at.y, HEIGHT);
    var sum = 0.0;
    var total = 0.0;
    for (var y = taps.first; y < taps.end; y++) {
        let weight = tap_weight(taps, y);
        total += weight;
        sum += weight * from_texel(narrowed[(at.picture * ROWS + y) * WIDTH + at.x], at.channel);
    }
    return (settle(sum / max(total, 1e-6)) - MEAN[at.channel]) / STD[at.channel];
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    let word = id.y * groups.x * 256u + id.x;
    if word >= arrayLength(&tensor) {
        return;
    }
    if DTYPE == F32 {
        tensor[word] = bitcast<u32>(element(word));
    } else {
        tensor[word] = pack_pair(vec2(element(2u * word), element(2u * word + 1u)));
    }
}
