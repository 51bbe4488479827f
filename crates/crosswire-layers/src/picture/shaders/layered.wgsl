// A batch of one picture a layer.

@group(0) @binding(0) var image: texture_2d_array<f32>;

fn fetch(picture: u32, at: vec2<u32>) -> vec4<f32> {
    return textureLoad(image, at, picture, 0);
}
