// One step of diffusion around a ring of `n` cells.
__global__ void diffuse(const float* heat, float* next, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) next[i] = 0.5f * heat[i] + 0.25f * (heat[(i + n - 1) % n] + heat[(i + 1) % n]);
}
