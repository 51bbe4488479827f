// Shaders for a frame that is a row of eight cells.

struct Paint { color: vec4f, depth: f32 }

var<immediate> paint: Paint;
@group(0) @binding(0) var picture: texture_2d<f32>;
@group(0) @binding(1) var reader: sampler;

@vertex
fn placed(@location(0) corner: vec2f) -> @builtin(position) vec4f {
    return vec4(corner, paint.depth, 1.0);
}

@vertex
fn moved(@location(0) corner: vec2f, @location(1) cells: u32) -> @builtin(position) vec4f {
    return vec4(corner.x + f32(cells) / 4.0, corner.y, paint.depth, 1.0);
}

@fragment
fn painted() -> @location(0) vec4f {
    return paint.color;
}

@fragment
fn pictured(@builtin(position) at: vec4f) -> @location(0) vec4f {
    return textureSample(picture, reader, at.xy / 4.0) * paint.color;
}

struct Two { @location(0) color: vec4f, @location(1) column: u32 }

@fragment
fn numbered(@builtin(position) at: vec4f) -> Two {
    return Two(paint.color, u32(at.x));
}
