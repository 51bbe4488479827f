// How closely each patch's token points along its picture's class token, scaled to span 0 to 1.
// One workgroup a picture.

struct Shape {
    tokens: u32,
    patches: u32,
    // Pairs of f16 a token.
    words: u32,
}

var<immediate> shape: Shape;
@group(0) @binding(0) var<storage, read> tokens: array<u32>;
@group(0) @binding(1) var<storage, read_write> heat: array<f32>;

const THREADS = 128u;
// How far the cosines reach above -1 and below 1, in fixed point, since atomics take integers.
const UNIT = 1e6;
var<workgroup> above: atomic<u32>;
var<workgroup> below: atomic<u32>;

fn cosine(first: u32, second: u32) -> f32 {
    var sums = vec3(0.0);
    for (var i = 0u; i < shape.words; i++) {
        let a = unpack2x16float(tokens[first * shape.words + i]);
        let b = unpack2x16float(tokens[second * shape.words + i]);
        sums += vec3(dot(a, b), dot(a, a), dot(b, b));
    }
    return sums.x * inverseSqrt(max(sums.y * sums.z, 1e-20));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let class_token = group.y * shape.tokens;
    let first_patch = class_token + shape.tokens - shape.patches;
    let start = group.y * shape.patches;

    for (var i = thread; i < shape.patches; i += THREADS) {
        let value = cosine(class_token, first_patch + i);
        atomicMax(&above, u32((1.0 + value) * UNIT));
        atomicMax(&below, u32((1.0 - value) * UNIT));
    }
    workgroupBarrier();
    let range = vec2(1.0 - f32(atomicLoad(&below)) / UNIT, f32(atomicLoad(&above)) / UNIT - 1.0);
    for (var i = thread; i < shape.patches; i += THREADS) {
        heat[start + i] = (cosine(class_token, first_patch + i) - range.x) / max(range.y - range.x, 1e-6);
    }
}
