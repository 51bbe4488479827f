// From pictures to tokens, and from tokens to one vector a picture.

// Cuts NCHW pictures into one row a patch, ordered as a convolution's weights are. Rows are
// padded with zeros to `row_len`.
template <typename T>
__global__ void unfold(const T* __restrict__ pixels, T* __restrict__ rows, unsigned count,
                       unsigned row_len, unsigned channels, unsigned height, unsigned width,
                       unsigned patch) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    const unsigned across = width / patch, down = height / patch;
    const unsigned row = i / row_len, column = i % row_len;
    const unsigned channel = column / patch / patch, picture = row / across / down;
    const unsigned y = row / across % down * patch + column / patch % patch;
    const unsigned x = row % across * patch + column % patch;
    rows[i] = channel < channels ? pixels[((picture * channels + channel) * height + y) * width + x]
                                 : T(0.0f);
}

// Each picture has `total` elements, of which the first `leading` belong to no patch.
template <typename T>
__global__ void add_positions(const T* __restrict__ patches, const T* __restrict__ positions,
                              float* __restrict__ tokens, unsigned count, unsigned total,
                              unsigned leading) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    const unsigned picture = i / total, at = i % total;
    const float patch = at < leading ? 0.0f : float(patches[i - (picture + 1) * leading]);
    tokens[i] = patch + float(positions[at]);
}

// The first `width` of every `total` elements.
template <typename T>
__global__ void first_rows(const T* __restrict__ x, float* __restrict__ y, unsigned count,
                           unsigned width, unsigned total) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] = float(x[i / width * total + i % width]);
}
