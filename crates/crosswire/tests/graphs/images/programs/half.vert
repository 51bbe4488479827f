#version 450
// Passes a corner on, so that y points down.

layout(location = 0) in vec2 corner;

void main() { gl_Position = vec4(corner.x, corner.y * 0.5 - 0.5, 0, 1); }
