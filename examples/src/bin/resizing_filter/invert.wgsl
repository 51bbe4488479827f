@group(0) @binding(0) var frame: texture_2d<f32>;
@group(0) @binding(1) var inverted: texture_storage_2d<rgba8unorm, write>;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if all(id.xy < textureDimensions(inverted)) {
        textureStore(inverted, id.xy, 1.0 - textureLoad(frame, id.xy, 0));
    }
}
