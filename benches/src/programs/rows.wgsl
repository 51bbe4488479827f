// Reads a whole frame: each workgroup sums the pixels of one row.

@group(0) @binding(0) var<storage, read_write> sums: array<u32>;
@group(0) @binding(1) var frame: texture_storage_2d<rgba8unorm, read>;

var<workgroup> total: atomic<u32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) row: vec3<u32>, @builtin(local_invocation_index) first: u32) {
    var sum = 0u;
    for (var x = first; x < 1920u; x += 256u) {
        sum += pack4x8unorm(textureLoad(frame, vec2(x, row.x)));
    }
    atomicAdd(&total, sum);
    workgroupBarrier();
    if first == 0u {
        sums[row.x] = atomicLoad(&total);
    }
}
