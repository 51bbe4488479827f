#version 450
// `stir` of `common.rs`, from a sampled image into a buffer, and a count of its texels.

layout(local_size_x = 8, local_size_y = 8) in;
layout(push_constant) uniform Constants { uint value; };
layout(set = 0, binding = 0) uniform usampler2D image;
layout(set = 1, binding = 0) writeonly buffer Result { uint result[]; };
layout(set = 1, binding = 1) buffer Count { uint count; };

void main() {
    uvec2 at = gl_GlobalInvocationID.xy, size = textureSize(image, 0);
    if (any(greaterThanEqual(at, size))) return;
    result[at.y * size.x + at.x] = textureLod(image, (at + 0.5) / size, 0).x * 3 + value;
    atomicAdd(count, 1);
}
