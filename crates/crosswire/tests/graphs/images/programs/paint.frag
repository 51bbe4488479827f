#version 450
// Paints in one colour.

layout(push_constant) uniform Paint { vec4 color; };
layout(location = 0) out vec4 painted;

void main() { painted = color; }
