// The kernels' half of the arithmetic in `common.rs`.

__device__ unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void ramp(unsigned* result, unsigned value, unsigned n) {
    if (thread() < n) result[thread()] = thread() + value;
}

__global__ void stir(unsigned* result, unsigned value, unsigned n) {
    if (thread() < n) result[thread()] = result[thread()] * 3 + value;
}

__global__ void fold(const unsigned* source, unsigned* result, unsigned n) {
    if (thread() < n) result[thread()] = result[thread()] * 5 + source[thread()];
}
