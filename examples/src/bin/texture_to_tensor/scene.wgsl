// One triangle that covers the frame, in colours that say where each pixel is.

@vertex
fn vertex(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    return vec4(vec2f(vec2(index % 2u, index / 2u)) * 4.0 - 1.0, 0.0, 1.0);
}

@fragment
fn fragment(@builtin(position) at: vec4f) -> @location(0) vec4f {
    return vec4(floor(at.xy), -0.25, 1.0);
}
