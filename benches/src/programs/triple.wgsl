// A small step that does not commute with the kernel `stir`, so that a wrong order shows.

@group(0) @binding(0) var<storage, read_write> words: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    words[id.x] = words[id.x] * 3u + 1u;
}
