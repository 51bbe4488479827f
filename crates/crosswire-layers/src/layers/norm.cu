// Layer and RMS norms, fused with the residual addition that precedes them.

// Elements of a row that a thread keeps in registers. norm.rs sizes the block by it.
constexpr unsigned NORM_ITEMS = 8;

// `partial` holds one float a warp, and is not used again by the caller.
__device__ float block_sum(float value, float* partial) {
    for (unsigned step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    float sum = 0.0f;
    for (unsigned warp = 0; warp < blockDim.x / 32; ++warp) sum += partial[warp];
    return sum;
}

// One block a row: y = norm(stream += scale * branch). `stream` or `branch` may be null.
template <typename T>
__global__ void __launch_bounds__(1024)
normalise(float* __restrict__ stream, const T* __restrict__ branch, const T* __restrict__ scale,
          const T* __restrict__ weight, const T* __restrict__ bias, T* __restrict__ y,
          unsigned width, float epsilon, unsigned centred) {
    __shared__ float partial[2][32];
    const unsigned row = blockIdx.x * width;

    // Clamping the column, where a branch would skip it, lets all the loads go out together.
    unsigned column[NORM_ITEMS];
    float value[NORM_ITEMS], added[NORM_ITEMS];
    T gain[NORM_ITEMS], shift[NORM_ITEMS];
#pragma unroll
    for (unsigned i = 0; i < NORM_ITEMS; ++i) {
        column[i] = threadIdx.x + i * blockDim.x;
        const unsigned at = min(column[i], width - 1);
        value[i] = stream ? stream[row + at] : 0.0f;
        added[i] = (branch ? float(branch[row + at]) : 0.0f) * (scale ? float(scale[at]) : 1.0f);
        gain[i] = weight[at];
        shift[i] = bias ? bias[at] : T(0.0f);
    }

    float sum = 0.0f;
#pragma unroll
    for (unsigned i = 0; i < NORM_ITEMS; ++i) {
        value[i] = column[i] < width ? value[i] + added[i] : 0.0f;
        sum += value[i];
        if (stream && branch && column[i] < width) stream[row + column[i]] = value[i];
    }
    const float mean = centred ? block_sum(sum, partial[0]) / width : 0.0f;

    float squares = 0.0f;
#pragma unroll
    for (unsigned i = 0; i < NORM_ITEMS; ++i) {
        value[i] = column[i] < width ? value[i] - mean : 0.0f;
        squares += value[i] * value[i];
    }
    const float inverse = rsqrtf(block_sum(squares, partial[1]) / width + epsilon);

#pragma unroll
    for (unsigned i = 0; i < NORM_ITEMS; ++i) {
        if (column[i] < width) {
            y[row + column[i]] = T(value[i] * inverse * float(gain[i]) + float(shift[i]));
        }
    }
}
