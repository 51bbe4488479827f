// A filter on a 1920 x 1080 RGBA8 surface, in place, with one thread a pixel.

extern "C" __global__ void tint(cudaSurfaceObject_t frame, unsigned salt) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    int x = i % 1920, y = i / 1920;
    unsigned pixel = surf2Dread<unsigned>(frame, x * 4, y);
    surf2Dwrite((pixel ^ i) + salt, frame, x * 4, y);
}
