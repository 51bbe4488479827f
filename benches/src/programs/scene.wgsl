// A light scene whose every pixel is known: a magenta rectangle whose edges fall between pixels.

@vertex
fn vertex(@builtin(vertex_index) index: u32) -> @builtin(position) vec4<f32> {
    let corner = index % 3u + index / 3u;
    return vec4(vec2(f32(corner % 2u), f32(corner / 2u)) * 0.5 - 0.25, 0.0, 1.0);
}

@fragment
fn fragment() -> @location(0) vec4<f32> {
    return vec4(1.0, 0.0, 1.0, 1.0);
}
