"""A GatedAdd shader for tests to spoil."""

GATED_ADD_LAUNCH = """
op = "GatedAdd"
dtypes = ["float32"]
when = "numel(shapes.X) <= 65535 * 64"

[[pass]]
shader = "kernel.wgsl"
bindings = ["X", "Y", "gate", "output", { count = "u32(numel(shapes.X))", width = "u32(shapes.X[-1])" }]
dispatch = ["(numel(shapes.X) + 63) // 64"]
"""  # noqa: E501

SUM = "x[i] + y[i] * gate[i / p.width]"


def gated_add_shader(body=f"if i < p.count {{ out[i] = {SUM}; }}", head="", x_access="read"):
    return f"""{head}
struct P {{ count: u32, width: u32 }}
@group(0) @binding(0) var<storage, {x_access}> x: array<f32>;
@group(0) @binding(1) var<storage, read> y: array<f32>;
@group(0) @binding(2) var<storage> gate: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;
@group(0) @binding(4) var<uniform> p: P;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
    let i = id.x;
    {body}
}}
"""
