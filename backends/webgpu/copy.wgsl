// The yardstick for memory-bound kernels: it reads and writes, and does nothing else.
@group(0) @binding(0) var<storage, read> source: array<vec4<u32>>;
@group(0) @binding(1) var<storage, read_write> copy: array<vec4<u32>>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let i = id.y * grid.x * 256u + id.x;
    if i < arrayLength(&copy) {
        copy[i] = source[i];
    }
}
