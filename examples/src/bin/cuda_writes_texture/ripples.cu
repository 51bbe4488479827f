// Paints rings that spread from the centre of a square RGBA32F image.

__global__ void ripples(cudaSurfaceObject_t image, unsigned side, float time) {
    unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= side || y >= side) return;
    float u = (x + 0.5f) / side, v = (y + 0.5f) / side;
    float radius = sqrtf((u - 0.5f) * (u - 0.5f) + (v - 0.5f) * (v - 0.5f));
    float wave = 0.5f + 0.5f * __cosf(40 * radius - time);
    // A surface's x counts bytes.
    surf2Dwrite(make_float4(u * wave, v * wave, 1 - wave, 1), image, x * sizeof(float4), y);
}
