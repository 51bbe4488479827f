// Pictures of more than 8 bits keep their range and precision through both passes.

alias Texel = vec4<f32>;

fn to_texel(colour: vec4<f32>) -> Texel {
    return colour;
}

fn from_texel(texel: Texel, channel: u32) -> f32 {
    return texel[channel];
}

fn settle(value: f32) -> f32 {
    return value;
}
