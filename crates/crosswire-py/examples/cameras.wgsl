// Ray-traces three balls on a chequered floor, for cameras that stand in a circle. Each is a z.
struct View {
    side: u32,
    cameras: u32,
    time: f32,
}

@group(0) @binding(0) var<storage, read_write> frames: array<vec4f>;
var<immediate> view: View;

const TURN = 6.2831853;
const SUN = vec3f(0.48, 0.8, 0.36);

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= view.side || id.y >= view.side {
        return;
    }
    let angle = TURN * f32(id.z) / f32(view.cameras);
    let eye = vec3f(5.0 * cos(angle), 2.0, 5.0 * sin(angle));
    let ahead = normalize(vec3f(0.0, 0.8, 0.0) - eye);
    let right = normalize(cross(ahead, vec3f(0.0, 1.0, 0.0)));
    let film = (vec2f(id.xy) + 0.5) / f32(view.side) - 0.5;
    let ray = normalize(ahead + film.x * right - film.y * cross(right, ahead));

    var nearest = 100.0;
    var color = vec3f(0.5, 0.7, 1.0);
    if ray.y < -0.02 {
        nearest = -eye.y / ray.y;
        let tile = vec3i(floor(eye + nearest * ray));
        color = vec3f(0.3 + 0.4 * f32((tile.x + tile.z) & 1));
    }
    for (var ball = 0; ball < 3; ball++) {
        let phase = view.time + TURN * f32(ball) / 3.0;
        let offset = eye - vec3f(1.3 * cos(phase), 0.7 + abs(sin(2.0 * phase)), 1.3 * sin(phase));
        let along = -dot(offset, ray);
        let inside = along * along - dot(offset, offset) + 0.49;
        if inside > 0.0 && along - sqrt(inside) < nearest {
            nearest = along - sqrt(inside);
            color = vec3f(0.1);
            color[ball] = 0.6 + 0.4 * dot(normalize(offset + nearest * ray), SUN);
        }
    }
    frames[(id.z * view.side + id.y) * view.side + id.x] = vec4f(color, 1.0);
}
