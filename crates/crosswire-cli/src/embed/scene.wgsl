// Three balls on a pale floor. Vertices come from their indices, so there is no vertex buffer.

// Quads around a ball, and from pole to pole. scene.rs counts the vertices by these.
const SECTORS = 48u;
const BANDS = 24u;

const EYE = vec3(0.0, 2.4, -6.0);
// The colour that scene.rs clears to.
const SKY = vec3(0.65, 0.8, 0.95);
const SUN = vec3(-0.48, 0.8, -0.36);
// Centre and radius.
const BALLS = mat3x4(vec4(0.0, 1.0, 0.0, 1.0), vec4(1.25, 0.45, -1.2, 0.45), vec4(-1.3, 0.35, -1.3, 0.35));
const PAINTS = mat3x3(vec3(1.0, 0.55, 0.2), vec3(0.95, 0.9, 0.3), vec3(0.4, 0.9, 0.5));
// A bit for each corner of a quad's two triangles, along each of its sides.
const CORNERS = vec2(0x32u, 0x2cu);

struct Point {
    @builtin(position) clip: vec4<f32>,
    @location(0) world: vec3<f32>,
    // A ball's index, or 3 for the floor.
    @location(1) @interpolate(flat) object: u32,
}

@vertex
fn place(@builtin(vertex_index) index: u32) -> Point {
    let quad = index / 6u;
    let corner = vec2<f32>((CORNERS >> vec2(index % 6u)) & vec2(1u));
    let object = quad / (SECTORS * BANDS);
    var world = vec3(60.0 * corner.x - 30.0, 0.0, 40.0 * corner.y - 4.0);
    if object < 3u {
        let around = (f32(quad % SECTORS) + corner.x) * 6.2831853 / f32(SECTORS);
        let down = (f32(quad / SECTORS % BANDS) + corner.y) * 3.1415927 / f32(BANDS);
        world = BALLS[object].xyz + BALLS[object].w * vec3(sin(down) * cos(around), cos(down), sin(down) * sin(around));
    }
    // The camera is pitched down by 16 degrees, and its near plane is 0.5 away.
    let offset = world - EYE;
    let distance = dot(offset, vec3(0.0, -0.28, 0.96));
    let screen = 2.4 * vec2(offset.x, dot(offset, vec3(0.0, 0.96, 0.28)));
    return Point(vec4(screen, distance - 0.5, distance), world, object);
}

@fragment
fn shade(point: Point) -> @location(0) vec4<f32> {
    if point.object < 3u {
        let normal = normalize(point.world - BALLS[point.object].xyz);
        let glint = pow(saturate(dot(normal, normalize(SUN + normalize(EYE - point.world)))), 60.0);
        return vec4(PAINTS[point.object] * (0.45 + 0.55 * saturate(dot(normal, SUN))) + 0.5 * glint, 1.0);
    }
    var light = 1.0;
    for (var ball = 0u; ball < 3u; ball++) {
        let miss = length(cross(BALLS[ball].xyz - point.world, SUN)) / BALLS[ball].w;
        light *= 0.55 + 0.45 * smoothstep(0.85, 1.1, miss);
    }
    return vec4(mix(vec3(0.72, 0.7, 0.66) * light, SKY, smoothstep(1.0, 14.0, point.world.z)), 1.0);
}
