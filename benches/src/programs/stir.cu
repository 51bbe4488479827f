// A small step whose result depends on its order among others and on its salt.

extern "C" __global__ void stir(unsigned* words, unsigned salt) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned word = words[i];
    words[i] = (word ^ (word >> 7)) * 5u + salt;
}
