// Each instance in its own colour, and at the depth that its alpha gives.
struct Point {
    @builtin(position) position: vec4f,
    @location(0) color: vec4f,
}

@vertex
fn place(@location(0) corner: vec2f, @location(1) color: vec4f) -> Point {
    return Point(vec4f(corner, color.a, 1.0), color);
}

@fragment
fn paint(point: Point) -> @location(0) vec4f {
    return point.color;
}
