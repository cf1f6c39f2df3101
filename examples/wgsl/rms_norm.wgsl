// A GatedRMSNorm as an inference engine might ship it: vec4 loads, a size that is set by
// override, and a preprocessor switch for the activation.
override LANES: u32 = 64u;

struct Params {
    rows: u32,
    words: u32, // vec4s in a row
    epsilon: f32,
    _pad: u32,
}

@group(0) @binding(0) var<storage, read> x: array<vec4f>;
@group(0) @binding(1) var<storage, read> weight: array<vec4f>;
@group(0) @binding(2) var<storage, read> gate: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> y: array<vec4f>;
@group(0) @binding(4) var<uniform> params: Params;

var<workgroup> partial: array<f32, 256>;

fn activation(z: vec4f) -> vec4f {
    let sigmoid = 1.0 / (1.0 + exp(-clamp(z, vec4f(-80.0), vec4f(80.0))));
#if SILU
    return z * sigmoid;
#else
    return sigmoid;
#endif
}

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    let row = id.y * grid.x + id.x;
    if row >= params.rows {
        return;
    }
    let start = row * params.words;

    var squares = 0.0;
    for (var i = lane; i < params.words; i += LANES) {
        squares += dot(x[start + i], x[start + i]);
    }
    partial[lane] = squares;
    for (var stride = LANES / 2u; stride > 0u; stride /= 2u) {
        workgroupBarrier();
        if lane < stride {
            partial[lane] += partial[lane + stride];
        }
    }
    workgroupBarrier();
    let inv_rms = inverseSqrt(partial[0] / f32(4u * params.words) + params.epsilon);

    for (var i = lane; i < params.words; i += LANES) {
        y[start + i] = x[start + i] * inv_rms * weight[i] * activation(gate[start + i]);
    }
}
