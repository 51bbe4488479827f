// The red channel at the middle of an image.
@group(0) @binding(0) var picture: texture_2d<f32>;
@group(0) @binding(1) var reader: sampler;
@group(0) @binding(2) var<storage, read_write> red: f32;

@compute @workgroup_size(1)
fn main() {
    red = textureSampleLevel(picture, reader, vec2f(0.5), 0.0).r;
}
