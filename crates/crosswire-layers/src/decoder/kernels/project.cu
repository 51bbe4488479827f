// The product of a weight matrix with at most eight rows of activations, at the speed of reading the weights.

struct Projection {
    unsigned rows, inputs, outputs;  // the weights are `outputs` rows of `inputs`
    unsigned stride;                 // between rows of the result
    float epsilon;
};

constexpr int PROJECT_WARPS = 8;
constexpr int SWEEP = PROJECT_WARPS * 32;  // inputs that a block covers with one load a lane

__device__ __forceinline__ float swiglu(float gate, float up) { return gate / (1.f + __expf(-gate)) * up; }

// Whether any f32 activation can be rounded to T before it is normalised.
template <class T> constexpr bool HAS_WIDE_RANGE = false;
template <> constexpr bool HAS_WIDE_RANGE<Bf16> = true;

__device__ __forceinline__ float sum_of_squares(float4 f) { return f.x * f.x + f.y * f.y + f.z * f.z + f.w * f.w; }

// A block multiplies 16 rows of weights, and its warps share the inputs. A dot product may take its terms in any
// order, so each lane feeds the tensor cores eight neighbouring weights and the eight activations that match them.
// With NORM the activations are f32 and pass through RMSNorm first. The weights of AHEAD sweeps are in flight.
// Thread 16r + o gets output o of row r.
template <class T, bool NORM, int AHEAD>
__device__ __forceinline__ float multiply(const T* weights, const void* x, const T* gain, const T* bias,
                                          const Projection& p) {
    __shared__ float squares[PROJECT_WARPS][8], sums[PROJECT_WARPS][8][16];
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32, row = lane / 4, first = warp * 32 + lane % 4 * 8;
    const T* upper = weights + (size_t)min(blockIdx.x * 16 + row, p.outputs - 1) * p.inputs;
    const T* lower = weights + (size_t)min(blockIdx.x * 16 + row + 8, p.outputs - 1) * p.inputs;
    const uint4 zeros = make_uint4(0, 0, 0, 0);

    // These loads come before the wait: a launch overlaps with the previous one only when no step writes its weights.
    uint4 a[AHEAD], b[AHEAD];
    auto fetch = [&](int i, unsigned at) {
        a[i] = at < p.inputs ? load_once(upper + at) : zeros;
        b[i] = at < p.inputs ? load_once(lower + at) : zeros;
    };
#pragma unroll
    for (int i = 0; i < AHEAD; i++) fetch(i, first + i * SWEEP);
    const float offset = bias ? widen(bias[min(blockIdx.x * 16 + threadIdx.x % 16, p.outputs - 1)]) : 0.f;
    await_previous_kernel();

    const unsigned present = row < p.rows ? p.inputs : 0;
    const float* wide = (const float*)x + row * p.inputs;
    // Scaling the product in place of the activations saves a pass over them, which every weight would wait for.
    constexpr bool SCALES_LAST = NORM && HAS_WIDE_RANGE<T>;
    float scale = 1.f, squared = 0.f;
    auto share_squares = [&] {
        const float of_warp = sum_lanes<4>(squared);
        if (lane % 4 == 0) squares[warp][row] = of_warp;
    };
    auto scale_of = [&](unsigned which) {
        float total = 0.f;
#pragma unroll
        for (int w = 0; w < PROJECT_WARPS; w++) total += squares[w][which];
        return rsqrtf(total / p.inputs + p.epsilon);
    };
    if (NORM && !SCALES_LAST) {
        for (unsigned base = first; base < present; base += 4 * SWEEP) {
#pragma unroll
            for (int i = 0; i < 8; i++) {
                const unsigned at = base + i / 2 * SWEEP + i % 2 * 4;
                const float4 f = at < present ? *(const float4*)(wide + at) : make_float4(0.f, 0.f, 0.f, 0.f);
                squared += sum_of_squares(f);
            }
        }
        share_squares();
        __syncthreads();
        scale = scale_of(row);
    }
    // A lane with nothing to read reads the first elements and drops them, so that no branch holds back the loads.
    auto activations = [&](unsigned at) {
        const bool real = at < present;
        const unsigned from = real ? row * p.inputs + at : 0;
        uint4 v;
        if (NORM) {
            const float4* f = (const float4*)((const float*)x + from);
            const uint4 g = *(const uint4*)(gain + (real ? at : 0));
            const float4 f0 = f[0], f1 = f[1];
            if (SCALES_LAST) squared += real ? sum_of_squares(f0) + sum_of_squares(f1) : 0.f;
            auto pair = [&](float x0, float x1, unsigned gains) {
                const float2 w = widen_pair<T>(gains);
                return narrow<T>(x0 * scale * w.x, x1 * scale * w.y);
            };
            v = make_uint4(pair(f0.x, f0.y, g.x), pair(f0.z, f0.w, g.y), pair(f1.x, f1.y, g.z), pair(f1.z, f1.w, g.w));
        } else {
            v = *(const uint4*)((const T*)x + from);
        }
        const unsigned keep = real ? ~0u : 0u;
        return make_uint4(v.x & keep, v.y & keep, v.z & keep, v.w & keep);
    };

    float c[4] = {};
    for (unsigned base = 0; base < p.inputs; base += AHEAD * SWEEP) {
        uint4 v[AHEAD];
#pragma unroll
        for (int i = 0; i < AHEAD; i++) v[i] = activations(base + first + i * SWEEP);
#pragma unroll
        for (int i = 0; i < AHEAD; i++) {
            const unsigned front[4] = {a[i].x, b[i].x, a[i].y, b[i].y}, back[4] = {a[i].z, b[i].z, a[i].w, b[i].w};
            Pair<T>::mma(c, front, v[i].x, v[i].y);
            Pair<T>::mma(c, back, v[i].z, v[i].w);
            fetch(i, base + first + (AHEAD + i) * SWEEP);
        }
    }
#pragma unroll
    for (int i = 0; i < 4; i++) sums[warp][lane % 4 * 2 + i % 2][row + i / 2 * 8] = c[i];
    if (SCALES_LAST) share_squares();
    __syncthreads();
    float sum = 0.f;
#pragma unroll
    for (int w = 0; w < PROJECT_WARPS; w++) sum += sums[w][threadIdx.x / 16 % 8][threadIdx.x % 16];
    return offset + (SCALES_LAST ? sum * scale_of(threadIdx.x / 16 % 8) : sum);
}

// out = weights * rms_norm(x) + bias
template <class T>
__global__ void __launch_bounds__(SWEEP, 2)
project_normed(const T* weights, const float* x, const T* gain, const T* bias, float* out, Projection p) {
    const float sum = multiply<T, true, 8>(weights, x, gain, bias, p);
    const unsigned row = threadIdx.x / 16, output = blockIdx.x * 16 + threadIdx.x % 16;
    if (row < p.rows && output < p.outputs) out[(size_t)row * p.stride + output] = sum;
}

// The same, where rows of the gate and of the up projection alternate, followed by SwiGLU. This matrix has rows
// for several waves of blocks, so more blocks at a time hide the norm better than more loads in each.
template <class T>
__global__ void __launch_bounds__(SWEEP, 3)
project_gated(const T* weights, const float* x, const T* gain, const T* bias, T* out, Projection p) {
    const float gate = multiply<T, true, 4>(weights, x, gain, bias, p), up = __shfl_xor_sync(WHOLE_WARP, gate, 1);
    const unsigned row = threadIdx.x / 16, output = blockIdx.x * 16 + threadIdx.x % 16;
    if (row < p.rows && output < p.outputs && output % 2 == 0)
        out[(size_t)row * p.stride + output / 2] = narrow<T>(swiglu(gate, up));
}

// out += weights * x + bias
template <class T>
__global__ void __launch_bounds__(SWEEP, 2)
project_residual(const T* weights, const T* x, const T* bias, float* out, Projection p) {
    const float sum = multiply<T, false, 8>(weights, x, (const T*)nullptr, bias, p);
    const unsigned row = threadIdx.x / 16, output = blockIdx.x * 16 + threadIdx.x % 16;
    if (row < p.rows && output < p.outputs) out[(size_t)row * p.stride + output] += sum;
}
