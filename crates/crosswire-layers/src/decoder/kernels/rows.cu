// Steps that treat each token's row by itself: embedding, what follows a matrix product, and rotary positions.

constexpr int ROW_THREADS = 256;

// A block a token. An id past the table, which `sample` gives for broken logits, reads the last row.
template <class T>
__global__ void embed(const T* table, const unsigned* ids, float* out, unsigned width, unsigned vocabulary) {
    await_previous_kernel();
    table += (size_t)min(ids[blockIdx.x], vocabulary - 1) * width;
    for (unsigned i = threadIdx.x * 4; i < width; i += ROW_THREADS * 4) {
        const uint2 pairs = *(const uint2*)(table + i);
        const float2 a = widen_pair<T>(pairs.x), b = widen_pair<T>(pairs.y);
        *(float4*)(out + (size_t)blockIdx.x * width + i) = make_float4(a.x, a.y, b.x, b.y);
    }
}

// Copies the last row of each span. A block a span.
__global__ void last_rows(const float* x, const Span* spans, float* out, unsigned width) {
    await_previous_kernel();
    x += (size_t)(spans[blockIdx.x].query_start + spans[blockIdx.x].queries - 1) * width;
    for (unsigned i = threadIdx.x; i < width; i += ROW_THREADS) out[(size_t)blockIdx.x * width + i] = x[i];
}

// Adds a bias to the rows of a product, and stores them in, or adds them to, rows that are `stride` apart.
// A block a row.
template <class T>
__global__ void place(const float* x, const T* bias, float* out, unsigned width, unsigned stride, unsigned accumulate) {
    await_previous_kernel();
    x += (size_t)blockIdx.x * width;
    out += (size_t)blockIdx.x * stride;
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < width; i += ROW_THREADS)
        out[i] = x[i] + (bias ? widen(bias[i]) : 0.f) + (accumulate ? out[i] : 0.f);
}

// The same for a product in which gate and up values alternate, with SwiGLU. `width` counts results.
template <class T> __global__ void place_gated(const T* x, const T* bias, T* out, unsigned width, unsigned stride) {
    await_previous_kernel();
    const uint4* row = (const uint4*)(x + (size_t)blockIdx.x * 2 * width);
    auto result = [](unsigned values, unsigned biases) {
        const float2 v = widen_pair<T>(values), b = widen_pair<T>(biases);
        return swiglu(v.x + b.x, v.y + b.y);
    };
    for (unsigned i = threadIdx.x; i < width / 4; i += ROW_THREADS) {
        const uint4 v = row[i], b = bias ? ((const uint4*)bias)[i] : make_uint4(0, 0, 0, 0);
        ((uint2*)(out + (size_t)blockIdx.x * stride))[i] =
            make_uint2(narrow<T>(result(v.x, b.x), result(v.y, b.y)), narrow<T>(result(v.z, b.z), result(v.w, b.w)));
    }
}

struct Rotation {
    unsigned heads, key_heads, size;
    float epsilon;
};

constexpr int HEADS_A_WARP = 4;

// Takes rows of query, key and value heads. Normalises queries and keys if there are `gains` (the queries', then the
// keys'), rotates them, and appends keys and values to the cache, whose rows hold the key heads, then the value
// heads. The grid is (queries of the longest span, spans, heads / 32).
template <class T>
__global__ void rotate(const float* qkv, const Span* spans, const float* frequencies, const T* gains, T* queries,
                       T* cache, Rotation p) {
    await_previous_kernel();
    const Span span = spans[blockIdx.y];
    if (blockIdx.x >= span.queries) return;
    const unsigned position = span.keys - span.queries + blockIdx.x, half = p.size / 2, lane = threadIdx.x % 32;
    const unsigned rotated = p.heads + p.key_heads, all = rotated + p.key_heads;
    const unsigned first = (blockIdx.z * ROW_THREADS + threadIdx.x) / 32 * HEADS_A_WARP;
    const size_t row = span.query_start + blockIdx.x;

    // Element i turns with element i + half, and a lane has up to two such pairs of each head.
    float x[HEADS_A_WARP][2], y[HEADS_A_WARP][2], sine[2], cosine[2];
#pragma unroll
    for (int j = 0; j < 2; j++) {
        const unsigned i = lane + 32 * j;
#pragma unroll
        for (int h = 0; h < HEADS_A_WARP; h++) {
            const bool present = first + h < all && i < half;
            x[h][j] = present ? qkv[(row * all + first + h) * p.size + i] : 0.f;
            y[h][j] = present ? qkv[(row * all + first + h) * p.size + i + half] : 0.f;
        }
        if (i < half) sincosf(position * frequencies[i], &sine[j], &cosine[j]);
    }
#pragma unroll
    for (int h = 0; h < HEADS_A_WARP; h++) {
        const unsigned head = first + h;
        if (head >= all) break;
        const T* gain = gains && head < rotated ? gains + (head < p.heads ? 0 : p.size) : nullptr;
        float scale = 1.f;
        if (gain) {
            const float squares = x[h][0] * x[h][0] + x[h][1] * x[h][1] + y[h][0] * y[h][0] + y[h][1] * y[h][1];
            scale = rsqrtf(sum_lanes<32>(squares) / p.size + p.epsilon);
        }
        T* to = head < p.heads ? queries + (row * p.heads + head) * p.size
                               : cache + ((size_t)(span.key_start + position) * 2 * p.key_heads + head - p.heads) * p.size;
#pragma unroll
        for (int j = 0; j < 2; j++) {
            const unsigned i = lane + 32 * j;
            if (i >= half) break;
            const float a = gain ? x[h][j] * scale * widen(gain[i]) : x[h][j];
            const float b = gain ? y[h][j] * scale * widen(gain[i + half]) : y[h][j];
            to[i] = narrow<T>(head < rotated ? a * cosine[j] - b * sine[j] : a);
            to[i + half] = narrow<T>(head < rotated ? b * cosine[j] + a * sine[j] : b);
        }
    }
}
