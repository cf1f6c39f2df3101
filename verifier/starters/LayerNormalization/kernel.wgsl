// Y = (X - mean) / sqrt(variance + epsilon) * Scale + B, over rows.
struct Params {
    rows: u32,
    width: u32,
    epsilon: f32,
    has_bias: u32,
}

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> scale: array<f32>;
@group(0) @binding(2) var<storage, read> bias: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;
@group(0) @binding(4) var<uniform> params: Params;

#include "../sum.wgsl"

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
) {
    // One workgroup for each row. Grids of more than 65,535 are folded.
    let row = id.y * grid.x + id.x;
    if row >= params.rows {
        return;
    }
    let start = row * params.width;

    var total = 0.0;
    for (var i = lane; i < params.width; i += LANES) {
        total += x[start + i];
    }
    let mean = workgroup_sum(total, lane) / f32(params.width);

    var squares = 0.0;
    for (var i = lane; i < params.width; i += LANES) {
        let deviation = x[start + i] - mean;
        squares += deviation * deviation;
    }
    let variance = workgroup_sum(squares, lane) / f32(params.width);
    let inv_std_dev = inverseSqrt(variance + params.epsilon);

    for (var i = lane; i < params.width; i += LANES) {
        var value = (x[start + i] - mean) * inv_std_dev * scale[i];
        if params.has_bias != 0u {
            value += bias[i];
        }
        y[start + i] = value;
    }
}
