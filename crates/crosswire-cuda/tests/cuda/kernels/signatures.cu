// Kernels that exist for their parameter lists.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

// The probe around this file must not trip over these.
#define T float
#define N 4

struct Particle { float position[3]; int id; };
struct Unknown;
enum Mode { Fast, Exact };
enum class Small : short { Only };

extern "C" __global__ void half_to_float(const __half* __restrict__ in, float* out, size_t count) {}

__global__ void __launch_bounds__(128, 2) scale(float* x, /* by, value */ float factor, short step) {}

template <class Number, int Width = 2>
__global__ void norm(const Number* x, Number* y, unsigned n) {}

namespace layers {
__global__ void vectors(const float4* a, __half2* b, const __nv_bfloat162* c, float2 d,
                        const int (*e)[3], volatile double* f) {}
}

extern "C" __global__ void others(Particle p, const Particle* all, Mode mode, Small small, bool flag,
                                  char letter, const void* any, Unknown* opaque, float** table,
                                  __nv_bfloat16 value) {}

extern "C" __global__ void images(cudaSurfaceObject_t target, const cudaTextureObject_t source,
                                  unsigned long long either, size_t count) {}

extern "C" __global__ void nothing(void) {}

struct Large { char bytes[20000]; };
extern "C" __global__ void large(int first, Large value) {}
