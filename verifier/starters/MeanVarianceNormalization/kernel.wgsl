// Y = (X - mean) / (sqrt(variance) + epsilon). A row is the elements that share their statistics.
struct Params {
    rows: u32,
    width: u32,
    epsilon: f32,
    rank: u32,
    axes: array<vec4<u32>, 8>, // The extent, the stride, and whether the axis is reduced.
}

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> params: Params;

// Spreads `row` over the kept axes, and `i` over the reduced ones.
fn position(row: u32, i: u32) -> u32 {
    var rest = vec2(row, i);
    var at = 0u;
    for (var number = params.rank; number > 0u; number--) {
        let axis = params.axes[number - 1u];
        at += rest[axis.z] % axis.x * axis.y;
        rest[axis.z] /= axis.x;
    }
    return at;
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

    var total = 0.0;
    for (var i = lane; i < params.width; i += LANES) {
        total += x[position(row, i)];
    }
    let mean = workgroup_sum(total, lane) / f32(params.width);

    var squares = 0.0;
    for (var i = lane; i < params.width; i += LANES) {
        let deviation = x[position(row, i)] - mean;
        squares += deviation * deviation;
    }
    let std_dev = sqrt(workgroup_sum(squares, lane) / f32(params.width));

    for (var i = lane; i < params.width; i += LANES) {
        let at = position(row, i);
        y[at] = (x[at] - mean) / (std_dev + params.epsilon);
    }
}
