#version 450
// Paints in one colour, which follows the vertex shader's constant.

layout(push_constant) uniform Paint { layout(offset = 16) vec4 color; };
layout(location = 0) out vec4 painted;

void main() { painted = color; }
