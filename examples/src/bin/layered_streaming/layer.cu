// A stand-in for a model's layer, whose result depends on the order of the layers.
__global__ void layer(const unsigned* weights, unsigned* hidden, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) hidden[i] = hidden[i] * 31 + weights[i];
}
