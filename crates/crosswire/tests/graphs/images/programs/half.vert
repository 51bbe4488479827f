#version 450
// Squeezes a corner into the half of the frame that is centred on `middle`.

layout(push_constant) uniform Place { float middle; };
layout(location = 0) in vec2 corner;

void main() { gl_Position = vec4(corner.x, corner.y * 0.5 + middle, 0, 1); }
