struct Settings { gain: f32, shift: vec2i }

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<storage, read> offsets: array<f32>;
@group(0) @binding(3) var<storage, read_write> positives: atomic<u32>;
@group(0) @binding(4) var<storage, read> grad_y: array<f32>;
@group(0) @binding(5) var<storage, read_write> grad_x: array<f32>;
@group(0) @binding(6) var<storage, read> corners: array<vec3f>;
var<immediate> settings: Settings;

@compute @workgroup_size(64)
fn grow(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&x) { return; }
    y[id.x] = exp(x[id.x]) + offsets[0];
}

@compute @workgroup_size(64)
fn grow_backward(@builtin(global_invocation_id) id: vec3u) {
    grad_x[id.x] = grad_y[id.x] * (y[id.x] - offsets[0]);
}

@compute @workgroup_size(64)
fn scale_and_count(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&x) { return; }
    y[id.x] = settings.gain * x[id.x] + f32(settings.shift.x - settings.shift.y);
    atomicAdd(&positives, u32(x[id.x] > 0.0));
}

@compute @workgroup_size(64)
fn heights(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] = corners[id.x].z;
}
