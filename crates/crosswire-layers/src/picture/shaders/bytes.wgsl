// 8-bit pictures are clamped and rounded after each pass, as Pillow and torchvision do.

alias Texel = u32;

fn to_texel(colour: vec4<f32>) -> Texel {
    return pack4x8unorm(colour);
}

fn from_texel(texel: Texel, channel: u32) -> f32 {
    return f32(extractBits(texel, 8u * channel, 8u)) * (1.0 / 255.0);
}

fn settle(value: f32) -> f32 {
    return floor(saturate(value) * 255.0 + 0.5) / 255.0;
}
