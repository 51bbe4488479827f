// The shaders' half of the arithmetic in `common.rs`.

struct Constants { value: u32, rounds: u32 }

var<immediate> constants: Constants;
@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> result: array<u32>;

@compute @workgroup_size(64)
fn ramp(@builtin(global_invocation_id) id: vec3u) {
    result[id.x] = id.x + constants.value;
}

@compute @workgroup_size(64)
fn stir(@builtin(global_invocation_id) id: vec3u) {
    var x = result[id.x];
    for (var round = 0u; round < constants.rounds; round++) {
        x = x * 3u + constants.value;
    }
    result[id.x] = x;
}

// Reads its source again in every round, so it notices a writer that comes too early.
@compute @workgroup_size(64)
fn gather(@builtin(global_invocation_id) id: vec3u) {
    var x = constants.value;
    for (var round = 0u; round < constants.rounds; round++) {
        x = x * 3u + source[(id.x + round) % arrayLength(&source)];
    }
    result[id.x] = x;
}
