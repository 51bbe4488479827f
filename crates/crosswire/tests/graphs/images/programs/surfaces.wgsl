// `ramp` and `stir` of `common.rs`, on an R32Uint image.

var<immediate> value: u32;
@group(0) @binding(0) var image: texture_storage_2d<r32uint, read_write>;

@compute @workgroup_size(8, 8)
fn ramp(@builtin(global_invocation_id) id: vec3u) {
    textureStore(image, id.xy, vec4(id.y * textureDimensions(image).x + id.x + value));
}

@compute @workgroup_size(8, 8)
fn stir(@builtin(global_invocation_id) id: vec3u) {
    textureStore(image, id.xy, textureLoad(image, id.xy) * 3u + value);
}
