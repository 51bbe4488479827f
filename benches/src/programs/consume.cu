// Stands for a model's layer: holds its weights for a set time, and proves that they were there.

__device__ unsigned long long now() {
    unsigned long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}

__device__ unsigned sum_of_share(const unsigned* weights, unsigned words) {
    unsigned sum = 0;
    unsigned first = blockIdx.x * blockDim.x + threadIdx.x;
    for (unsigned i = first; i < words / 4; i += gridDim.x * blockDim.x) {
        // Past L1, so that the second pass sees memory as it then is.
        uint4 four = __ldcg(reinterpret_cast<const uint4*>(weights) + i);
        sum += four.x + four.y + four.z + four.w;
    }
    return sum;
}

// Adds the weights to sums[layer] twice: first thing, which shows an upload that ends late, and
// last thing, which shows one that starts early.
extern "C" __global__ void __launch_bounds__(1024)
consume(const unsigned* weights, unsigned words, unsigned* sums, unsigned layer, unsigned hold_ns) {
    unsigned long long start = now();
    unsigned sum = sum_of_share(weights, words);
    if (threadIdx.x == 0) {
        while (now() - start < hold_ns) {}
    }
    __syncthreads();
    sum += sum_of_share(weights, words);
    for (int distance = 16; distance > 0; distance /= 2) {
        sum += __shfl_down_sync(~0u, sum, distance);
    }
    if (threadIdx.x % 32 == 0) atomicAdd(&sums[layer], sum);
}
