// `sample` of `textures.cu`, with an entry point for each shape.

@group(0) @binding(0) var flat_image: texture_2d<f32>;
@group(0) @binding(1) var layered_image: texture_2d_array<f32>;
@group(0) @binding(2) var deep_image: texture_3d<f32>;
@group(0) @binding(3) var reader: sampler;
@group(1) @binding(0) var<storage, read> points: array<vec4f>;
@group(1) @binding(1) var<storage, read_write> texels: array<vec4f>;

@compute @workgroup_size(64)
fn flat(@builtin(global_invocation_id) id: vec3u) {
    texels[id.x] = textureSampleLevel(flat_image, reader, points[id.x].xy, points[id.x].w);
}

@compute @workgroup_size(64)
fn layered(@builtin(global_invocation_id) id: vec3u) {
    let p = points[id.x];
    texels[id.x] = textureSampleLevel(layered_image, reader, p.xy, u32(p.z), p.w);
}

@compute @workgroup_size(64)
fn deep(@builtin(global_invocation_id) id: vec3u) {
    texels[id.x] = textureSampleLevel(deep_image, reader, points[id.x].xyz, points[id.x].w);
}
