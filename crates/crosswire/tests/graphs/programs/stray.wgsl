// Each entry point goes outside its buffer, or writes it in a way that is easy to miss.

struct Counted {
    counts: array<u32, 8>,
    items: array<u32>,
}

var<immediate> start: u32;
@group(0) @binding(0) var<storage, read_write> words: array<u32>;
@group(0) @binding(0) var<storage, read_write> total: atomic<u32>;
@group(0) @binding(0) var<storage, read_write> table: array<u32, 1024>;
@group(0) @binding(0) var<storage, read_write> counted: Counted;

fn store(index: u32, value: u32) {
    words[index] = value;
}

@compute @workgroup_size(64)
fn in_function(@builtin(global_invocation_id) id: vec3u) {
    store(start + id.x, words[start + id.x] + 1);
}

@compute @workgroup_size(64)
fn with_atomics() {
    atomicAdd(&total, start);
}

@compute @workgroup_size(64)
fn in_table(@builtin(global_invocation_id) id: vec3u) {
    table[start + id.x] += 1;
}

@compute @workgroup_size(64)
fn after_counts(@builtin(global_invocation_id) id: vec3u) {
    counted.items[start + id.x] += 1;
}

// Sums what lies outside into the first word.
@compute @workgroup_size(1)
fn peek() {
    for (var i = 0u; i < 4096; i++) {
        if start + i >= arrayLength(&words) {
            words[0] += words[start + i];
        }
    }
}

@vertex
fn vertex(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    return vec4f(f32(index));
}

@fragment
fn fragment() -> @location(0) vec4f {
    return vec4f(f32(table[1023]));
}
