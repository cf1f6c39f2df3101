// output = X + Y * gate, with one gate for each row.
struct Params {
    count: u32,
    width: u32,
}

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> y: array<f32>;
@group(0) @binding(2) var<storage, read> gate: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;
@group(0) @binding(4) var<uniform> params: Params;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    // Grids of more than 65,535 workgroups are folded into rows.
    let i = id.y * grid.x * 64u + id.x;
    if i >= params.count {
        return;
    }
    output[i] = x[i] + y[i] * gate[i / params.width];
}
