// x[i] = start + i
@group(0) @binding(0) var<storage, read_write> x: array<u32>;
var<immediate> start: u32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    x[id.x] = start + id.x;
}
