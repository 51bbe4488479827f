// Tints each picture by its patches' heat: dark blue where it is cold, through red, to yellow.

struct Sizes {
    width: u32,
    height: u32,
    across: u32,
    down: u32,
}

var<immediate> sizes: Sizes;
@group(0) @binding(0) var<storage, read> backdrop: array<f32>;
@group(0) @binding(1) var<storage, read> heat: array<f32>;
@group(0) @binding(2) var<storage, read_write> tiles: array<u32>;

fn patch_heat(picture: u32, cell: vec2<f32>) -> f32 {
    let at = vec2<u32>(clamp(cell, vec2(0.0), vec2(f32(sizes.across), f32(sizes.down)) - 1.0));
    return heat[(picture * sizes.down + at.y) * sizes.across + at.x];
}

fn ramp(value: f32) -> vec3<f32> {
    let warm = mix(vec3(0.05, 0.1, 0.55), vec3(0.95, 0.25, 0.2), saturate(2.0 * value));
    return mix(warm, vec3(1.0, 0.95, 0.35), saturate(2.0 * value - 1.0));
}

@compute @workgroup_size(16, 8)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= sizes.width || id.y >= sizes.height {
        return;
    }
    let cells = vec2(f32(sizes.across), f32(sizes.down)) / vec2(f32(sizes.width), f32(sizes.height));
    let at = (vec2<f32>(id.xy) + 0.5) * cells - 0.5;
    let cell = floor(at);
    let along = at - cell;
    let upper = mix(patch_heat(id.z, cell), patch_heat(id.z, cell + vec2(1.0, 0.0)), along.x);
    let lower = mix(patch_heat(id.z, cell + vec2(0.0, 1.0)), patch_heat(id.z, cell + 1.0), along.x);

    let pixel = (id.z * sizes.height + id.y) * sizes.width + id.x;
    let colour = vec3(backdrop[3u * pixel], backdrop[3u * pixel + 1u], backdrop[3u * pixel + 2u]);
    // The picture gives the brightness and the heat gives the hue, so both stay legible.
    let light = dot(colour, vec3(0.3, 0.59, 0.11));
    let tint = ramp(mix(upper, lower, along.y)) * (0.2 + 1.3 * light);
    tiles[pixel] = pack4x8unorm(vec4(mix(tint, colour, 0.2), 1.0));
}
