// Kernels on surfaces, plain enough to be inlined.

// Swaps each texel of a level: the old one goes to `outgoing`. `shape` is 0, 1 or 2 for a flat,
// layered or 3D image.
template <typename Texel>
__global__ void exchange(cudaSurfaceObject_t image, const Texel* incoming, Texel* outgoing,
                         unsigned width, unsigned height, unsigned depth, unsigned shape) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= width * height * depth) return;
    int x = i % width * sizeof(Texel), y = i / width % height, z = i / width / height;
    if (shape == 0) {
        outgoing[i] = surf2Dread<Texel>(image, x, y, cudaBoundaryModeZero);
        surf2Dwrite(incoming[i], image, x, y, cudaBoundaryModeZero);
    } else if (shape == 1) {
        outgoing[i] = surf2DLayeredread<Texel>(image, x, y, z, cudaBoundaryModeZero);
        surf2DLayeredwrite(incoming[i], image, x, y, z, cudaBoundaryModeZero);
    } else {
        outgoing[i] = surf3Dread<Texel>(image, x, y, z, cudaBoundaryModeZero);
        surf3Dwrite(incoming[i], image, x, y, z, cudaBoundaryModeZero);
    }
}

// `ramp` and `stir` of `common.rs`, on an R32Uint image.

__global__ void ramp(cudaSurfaceObject_t image, unsigned value, unsigned width, unsigned height) {
    unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height)
        surf2Dwrite(y * width + x + value, image, x * 4, y, cudaBoundaryModeZero);
}

__global__ void stir(cudaSurfaceObject_t image, unsigned value, unsigned width, unsigned height) {
    unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    unsigned texel = surf2Dread<unsigned>(image, x * 4, y, cudaBoundaryModeZero);
    surf2Dwrite(texel * 3 + value, image, x * 4, y, cudaBoundaryModeZero);
}
