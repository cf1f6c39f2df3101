{# A product with an invocation for every four neighbours in a row. Each such kernel defines
   `fn sum_for(quad, matrix, row, column)`. #}
{% include "quads.wgsl" %}
{% include "epilogue.wgsl" %}

{% block sum %}{% endblock %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) local: u32,
) {
    let quad = flat_workgroup(id, grid) * WORKGROUP_SIZE + local;
    if quad >= params.quads {
        return;
    }
    let column = quad % params.row_quads * 4u;
    let row = quad / params.row_quads % params.rows;
    let matrix = quad / params.row_quads / params.rows;
    finish(matrix, row, column, sum_for(quad, matrix, row, column));
}
