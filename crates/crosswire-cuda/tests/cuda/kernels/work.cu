// Kernels that the GPU tests run.

extern "C" __global__ void fill(unsigned* x, short value) { x[blockIdx.x * blockDim.x + threadIdx.x] = value; }

// Steps do not commute, so any change in their order shows.
extern "C" __global__ void step(unsigned* x, unsigned add) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    x[i] = x[i] * 3 + add;
}

// Reverses a block's elements through the far end of its dynamic shared memory.
extern "C" __global__ void reverse(unsigned* x, unsigned words) {
    extern __shared__ unsigned tile[];
    tile[words - 1 - threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = tile[words - blockDim.x + threadIdx.x];
}
