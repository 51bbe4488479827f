// Kernels that need nothing but their code and their arguments.
#include <cuda_fp16.h>

extern "C" __global__ void arithmetic(const float* x, float* y, unsigned n) {
    unsigned i = blockIdx.z * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] / y[i] + sqrtf(x[i]) + expf(x[i]) + tanhf(x[i]) + logf(x[i]) + n / (i + 1);
}

extern "C" __global__ void wide_division(long long* x, size_t n) { x[threadIdx.x % n] /= x[n]; }

extern "C" __global__ void __launch_bounds__(256) reduce(const float* x, float* sum, unsigned* count) {
    __shared__ float tile[256];
    tile[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    float v = tile[255 - threadIdx.x];
    for (int lane = 16; lane > 0; lane /= 2) v += __shfl_xor_sync(~0u, v, lane);
    if (threadIdx.x % 32 == 0) atomicAdd(sum, v);
    if (v > 0) atomicAdd(count, 1u);
}

extern "C" __global__ void halves(const __half2* x, __half* y, float4 gain) {
    y[threadIdx.x] = __float2half(__low2float(__hmul2(x[threadIdx.x], x[0])) * gain.w);
    atomicAdd(y + 1000, y[0]);
}

extern "C" __global__ void invert(cudaSurfaceObject_t image) {
    float4 texel = surf2Dread<float4>(image, threadIdx.x * 16, blockIdx.y);
    texel.x = 1 - texel.x;
    surf2Dwrite(texel, image, threadIdx.x * 16, blockIdx.y);
}

extern "C" __global__ void one_channel(const float4* x, float* y) {
    float4 v = x[threadIdx.x];
    y[threadIdx.x] = v.x + v.y + v.w;
}

template <class Number> __global__ void add(const Number* x, Number* y) { y[threadIdx.x] += x[threadIdx.x]; }
