// Reads an image as it is stored. Needs SRGB, and `fetch` from flat.wgsl or layered.wgsl.

fn load(picture: u32, placement: Placement, at: vec2<u32>) -> vec4<f32> {
    let texel = fetch(picture, at);
    if !SRGB {
        return texel;
    }
    // The fetch undid the sRGB curve, and models are trained on pictures that have it.
    let curved = 1.055 * pow(texel.rgb, vec3(1.0 / 2.4)) - 0.055;
    return vec4(select(curved, 12.92 * texel.rgb, texel.rgb <= vec3(0.0031308)), texel.a);
}
