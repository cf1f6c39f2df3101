{# A workgroup computes one tile of the output, taking DEPTH terms at a time through workgroup
   memory. Each invocation keeps its outputs in registers, as blocks of 4 x 4. #}
{% include "prelude.wgsl" %}
const SIDE = {{ side }}u;
const TILE = {{ 4 * quads }}u * SIDE;
const DEPTH = 16u;
const QUADS = TILE / 4u;

// a_tile[row][k] and b_tile[k][column], four along the second index to a vector.
var<workgroup> a_tile: array<vec4<f32>, TILE * DEPTH / 4u>;
var<workgroup> b_tile: array<vec4<f32>, DEPTH * QUADS>;

{% for name, height, length in (("A", "rows", "depth"), ("B", "depth", "columns")) %}
// Four neighbours in a row of {{ name }}, with zeros beyond its edges.
fn quad_of_{{ name }}(matrix: u32, row: u32, column: u32) -> vec4<f32> {
    let at = (matrix * params.{{ height }} + row) * params.{{ length }} + column;
    var quad = vec4<f32>();
    if row < params.{{ height }} {
{% for i in range(4 // width) %}
        if column + {{ i }}u < params.{{ length }} {
            quad{{ "[%d]" % i if width == 1 }} = load_{{ name }}(at / WIDTH + {{ i }}u);
        }
{% endfor %}
    }
    return quad;
}

{% endfor %}
fn store_quad(matrix: u32, row: u32, column: u32, quad: vec4<f32>) {
    let at = (matrix * params.rows + row) * params.columns + column;
{% for i in range(4 // width) %}
    if row < params.rows && column + {{ i }}u < params.columns {
        store_Y(at / WIDTH + {{ i }}u, quad{{ "[%d]" % i if width == 1 }});
    }
{% endfor %}
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) local: u32,
) {
    let tile = flat_workgroup(id, grid);
    if tile >= params.tiles {
        return;
    }
    let matrix = tile / (params.down * params.across);
    let top = tile / params.across % params.down * TILE;
    let left = tile % params.across * TILE;
    let y = local / SIDE;
    let x = local % SIDE;
{% for i in range(4 * quads) %}
{% for j in range(quads) %}
    var sum{{ i }}{{ j }} = vec4<f32>();
{% endfor %}
{% endfor %}

    for (var k = 0u; k < params.depth; k += DEPTH) {
{% for step in range(16 * quads // side) %}
        {
            let slot = local + {{ step }}u * WORKGROUP_SIZE;
            a_tile[slot] = quad_of_A(A_at(matrix, 0u), top + slot / 4u, k + slot % 4u * 4u);
            b_tile[slot] = quad_of_B(B_at(matrix, 0u), k + slot / QUADS, left + slot % QUADS * 4u);
        }
{% endfor %}
        workgroupBarrier();
{% for four in range(4) %}
        {
{% for j in range(quads) %}
            let b{{ j }} = mat4x4({% for k in range(4) %}b_tile[{{ 4 * four + k }}u * QUADS + {{ j }}u * SIDE + x], {% endfor %});
{% endfor %}
{% for i in range(4 * quads) %}
            let a{{ i }} = a_tile[(y + {{ i }}u * SIDE) * 4u + {{ four }}u];
{% for j in range(quads) %}
{% for k in range(4) %}
            sum{{ i }}{{ j }} = fma(b{{ j }}[{{ k }}], vec4(a{{ i }}[{{ k }}]), sum{{ i }}{{ j }});
{% endfor %}
{% endfor %}
{% endfor %}
        }
{% endfor %}
        workgroupBarrier();
    }

{% for i in range(4 * quads) %}
{% for j in range(quads) %}
    store_quad(matrix, top + y + {{ i }}u * SIDE, left + 4u * (x + {{ j }}u * SIDE), sum{{ i }}{{ j }});
{% endfor %}
{% endfor %}
}
