// Reads RGBA8 pixels from a buffer.

@group(0) @binding(0) var<storage, read> pixels: array<u32>;

fn load(picture: u32, placement: Placement, at: vec2<u32>) -> vec4<f32> {
    return unpack4x8unorm(pixels[placement.start + at.y * placement.stride + at.x]);
}
