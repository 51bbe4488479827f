// Reads a texture at points, each x, y, layer or z, and level. `shape` is as in `surfaces.cu`.

template <typename Texel>
__global__ void sample(cudaTextureObject_t image, const float4* points, Texel* texels,
                       unsigned count, unsigned shape) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    float4 p = points[i];
    if (shape == 0) texels[i] = tex2DLod<Texel>(image, p.x, p.y, p.w);
    else if (shape == 1) texels[i] = tex2DLayeredLod<Texel>(image, p.x, p.y, int(p.z), p.w);
    else texels[i] = tex3DLod<Texel>(image, p.x, p.y, p.z, p.w);
}
