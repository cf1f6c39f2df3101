// Y = X / sqrt(mean(X^2) + epsilon) * scale * activation(gate), over rows as long as the scale.
struct Params {
    rows: u32,
    width: u32,
    epsilon: f32,
    silu: u32,
}

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> scale: array<f32>;
@group(0) @binding(2) var<storage, read> gate: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;
@group(0) @binding(4) var<uniform> params: Params;

fn activation(z: f32) -> f32 {
    let decay = exp(-abs(z));
    let sigmoid = select(1.0, decay, z < 0.0) / (1.0 + decay);
    return select(sigmoid, z * sigmoid, params.silu != 0u);
}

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

    var squares = 0.0;
    for (var i = lane; i < params.width; i += LANES) {
        squares += x[start + i] * x[start + i];
    }
    let inv_rms = inverseSqrt(workgroup_sum(squares, lane) / f32(params.width) + params.epsilon);

    for (var i = lane; i < params.width; i += LANES) {
        y[start + i] = x[start + i] * inv_rms * scale[i] * activation(gate[start + i]);
    }
}
