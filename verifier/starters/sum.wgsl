const LANES = 64u;
var<workgroup> partial: array<f32, LANES>;

// Every lane must call this, and every lane gets the total.
fn workgroup_sum(value: f32, lane: u32) -> f32 {
    partial[lane] = value;
    for (var stride = LANES / 2u; stride > 0u; stride /= 2u) {
        workgroupBarrier();
        if lane < stride {
            partial[lane] += partial[lane + stride];
        }
    }
    return workgroupUniformLoad(&partial[0]);
}
