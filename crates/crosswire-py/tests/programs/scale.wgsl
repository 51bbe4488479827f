// x[i] = x[i] * factors[i % 4] + shift
struct Constants {
    factors: vec4f,
    shift: f32,
}

@group(0) @binding(0) var<storage, read_write> x: array<f32>;
var<immediate> constants: Constants;

@compute @workgroup_size(4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    x[id.x] = x[id.x] * constants.factors[id.x % 4] + constants.shift;
}
