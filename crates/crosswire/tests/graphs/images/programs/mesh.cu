// Builds a mesh of `count` cells of a row of eight, as `draws.rs` describes, and a command to draw
// it. There is a thread for each of the eight.

__global__ void mesh(float2* corners, unsigned* indices, unsigned* command, unsigned count) {
    unsigned cell = threadIdx.x;
    if (blockIdx.x > 0 || cell >= 8) return;
    for (unsigned i = 0; i < 4; i++)
        corners[cell * 4 + i] = make_float2((7 - cell + i % 2) / 4.0f - 1, i / 2 * 2.0f - 1);
    for (unsigned i = 0; i < 6; i++) indices[cell * 6 + i] = cell * 4 + i % 3 + i / 3;
    if (cell < 5) command[cell] = cell == 0 ? count * 6 : cell == 1;
}
