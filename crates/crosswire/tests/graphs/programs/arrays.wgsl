// Reverses four words, by way of a workgroup array of structs and a local array.

struct Cell { unused: f32, value: u32 }

@group(0) @binding(0) var<storage, read_write> x: array<u32>;
var<workgroup> cells: array<Cell, 4>;

@compute @workgroup_size(4)
fn main(@builtin(local_invocation_index) i: u32) {
    var opposite = array(3u, 2u, 1u, 0u);
    cells[i].value = x[i];
    workgroupBarrier();
    x[i] = cells[opposite[i]].value;
}
