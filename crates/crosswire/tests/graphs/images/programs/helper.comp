#version 450
// Writes an image only within a function that takes it.

layout(local_size_x = 8) in;
layout(binding = 0) writeonly uniform uimage2D image;

void paint(writeonly uimage2D canvas, uint x) { imageStore(canvas, ivec2(x, 0), uvec4(x + 10)); }

void main() { paint(image, gl_GlobalInvocationID.x); }
