// Adds the bias, then multiplies the first half of each row by the GELU of the second.
struct Params {
    count: u32,
    half_width: u32,
}

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> bias: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<uniform> params: Params;

// The erf form, with erfc from Abramowitz and Stegun's formula 7.1.26.
fn gelu(v: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.3275911 * 0.70710678 * abs(v));
    let p = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    let tail = 0.5 * t * p * exp(-0.5 * v * v);
    return v * select(1.0 - tail, tail, v < 0.0);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    // Grids of more than 65,535 workgroups are folded into rows.
    let i = id.y * grid.x * 64u + id.x;
    if i >= params.count {
        return;
    }
    let half = params.half_width;
    let column = i % half;
    let at = 2u * (i - column) + column;
    y[i] = (x[at] + bias[column]) * gelu(x[at + half] + bias[column + half]);
}
