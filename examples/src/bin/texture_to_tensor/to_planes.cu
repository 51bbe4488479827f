// Turns an RGBA16F image into three planes of floats.

#include <cuda_fp16.h>

__global__ void to_planes(cudaSurfaceObject_t frame, float* planes, unsigned width, unsigned height) {
    unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    // A surface's x counts bytes.
    ushort4 texel = surf2Dread<ushort4>(frame, x * sizeof(ushort4), y);
    planes[y * width + x] = __half2float(__ushort_as_half(texel.x));
    planes[(height + y) * width + x] = __half2float(__ushort_as_half(texel.y));
    planes[(2 * height + y) * width + x] = __half2float(__ushort_as_half(texel.z));
}
