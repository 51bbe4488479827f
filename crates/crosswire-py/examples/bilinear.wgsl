// Samples a texture of RGB rows at points from -1 to 1, as `grid_sample` does with its defaults.

struct Size { height: i32, width: i32 }

@group(0) @binding(0) var<storage, read> texels: array<f32>;
@group(0) @binding(1) var<storage, read> points: array<vec2f>;
@group(0) @binding(2) var<storage, read_write> colours: array<f32>;
@group(0) @binding(3) var<storage, read> grad_colours: array<f32>;
@group(0) @binding(4) var<storage, read_write> grad_texels: array<atomic<f32>>;
@group(0) @binding(5) var<storage, read_write> grad_points: array<vec2f>;
var<immediate> size: Size;

// One of the four texels around a point.
struct Corner {
    is_inside: bool,
    start: i32,
    weight: f32,
    // How the weight changes as the point moves.
    slope: vec2f,
}

fn corner(point: vec2f, which: i32) -> Corner {
    let sides = vec2i(size.width, size.height);
    let position = ((point + 1.0) * vec2f(sides) - 1.0) / 2.0;
    let step = vec2i(which % 2, which / 2);
    let texel = vec2i(floor(position)) + step;
    let weights = select(1.0 - fract(position), fract(position), step == vec2i(1));
    return Corner(
        all(texel >= vec2i(0)) && all(texel < sides),
        3 * (texel.y * size.width + texel.x),
        weights.x * weights.y,
        vec2f(2 * step - 1) * weights.yx * vec2f(sides) / 2.0,
    );
}

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&points) { return; }
    var colour = vec3f();
    for (var which = 0; which < 4; which++) {
        let near = corner(points[id.x], which);
        if !near.is_inside { continue; }
        for (var channel = 0; channel < 3; channel++) {
            colour[channel] += near.weight * texels[near.start + channel];
        }
    }
    for (var channel = 0u; channel < 3; channel++) {
        colours[3 * id.x + channel] = colour[channel];
    }
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&points) { return; }
    var moved = vec2f();
    for (var which = 0; which < 4; which++) {
        let near = corner(points[id.x], which);
        if !near.is_inside { continue; }
        for (var channel = 0; channel < 3; channel++) {
            let incoming = grad_colours[3 * i32(id.x) + channel];
            atomicAdd(&grad_texels[near.start + channel], near.weight * incoming);
            moved += near.slope * texels[near.start + channel] * incoming;
        }
    }
    grad_points[id.x] = moved;
}
