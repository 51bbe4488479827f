// Squares one element a thread, in a single block.

__global__ void square(unsigned* x) {
    x[threadIdx.x] *= x[threadIdx.x];
}
