__global__ void add(const unsigned* x, unsigned* y, int amount, unsigned n) {
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        y[i] = x[i] + amount;
}
