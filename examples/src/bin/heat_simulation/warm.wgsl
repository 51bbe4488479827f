struct Burner {
    cell: u32,
    power: f32,
}

var<immediate> burner: Burner;
@group(0) @binding(0) var<storage, read_write> heat: array<f32>;

@compute @workgroup_size(1)
fn main() {
    heat[burner.cell] += burner.power;
}
