#define GATED(i) (y[i] * gate[(i) / sizes.shape.y])

struct Sizes { count: u32, shape: vec2<u32> }

@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage> y: array<f32>;
@group(0) @binding(2) var<storage> gate: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;
@group(0) @binding(4) var<uniform> sizes: Sizes;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < sizes.count {
        output[id.x] = x[id.x] + GATED(id.x); // One element each.
    }
}
