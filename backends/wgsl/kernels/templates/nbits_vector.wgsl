{# MatMulNBits for a few rows, where reading the weights is the cost. A workgroup takes four
   columns of ROWS rows. Its lanes share the terms in runs of 16, and then add up their sums. #}
{% include "quads.wgsl" %}
{% include "nbits.wgsl" %}

{% include "epilogue.wgsl" %}

const ROWS = {{ held }}u;
const RUN = 16u;

var<workgroup> partials: array<array<array<vec4<f32>, 8>, WORKGROUP_SIZE / 8u>, ROWS>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
) {
    let tile = flat_workgroup(id, grid);
    if tile >= params.tiles {
        return;
    }
    // Beyond the edges, the last row and column are computed again, and never stored.
    let top = tile % params.down * ROWS;
    let left = tile / params.down * 4u;
    let columns = min(left + vec4(0u, 1u, 2u, 3u), vec4(params.columns - 1u));
{% for row in range(held) %}
    let start{{ row }} = min(top + {{ row }}u, params.rows - 1u) * params.depth;
    var sum{{ row }} = vec4<f32>();
{% endfor %}

    for (var k = lane * RUN; k < params.depth; k += WORKGROUP_SIZE * RUN) {
{% for j in range(4) %}
        let run{{ j }} = B[code_at(columns[{{ j }}], k, RUN)];
{% if "g_idx" not in has %}
        let coding{{ j }} = coding_of(columns[{{ j }}], k);
{% endif %}
{% endfor %}
{% for row in range(held) %}
        var part{{ row }} = vec4<f32>();
{% endfor %}
{% for step in range(0, 16, 4) %}
        {
{% for j in range(4) %}
{% set word = "run%d" % j ~ ("[%d]" % (step * attrs.bits // 32) if has.B.width > 1 else "") %}
{% if "g_idx" in has %}
            let w{{ j }} = weights_of({{ word }}, k + {{ step }}u, codings_of(columns[{{ j }}], k + {{ step }}u));
{% else %}
            let w{{ j }} = levels_of({{ word }}, {{ step }}u, coding{{ j }}.xxxx);
{% endif %}
{% endfor %}
            let w = transpose(mat4x4(w0, w1, w2, w3));
{% for row in range(held) %}
            let a{{ row }} = quad_of_A(start{{ row }}, k + {{ step }}u, params.depth);
{% for i in range(4) %}
            part{{ row }} = fma(w[{{ i }}], vec4(a{{ row }}[{{ i }}]), part{{ row }});
{% endfor %}
{% endfor %}
        }
{% endfor %}
{% for row in range(held) %}
        sum{{ row }} += part{{ row }}{{ " * vec4(coding0.y, coding1.y, coding2.y, coding3.y)" if "g_idx" not in has }};
{% endfor %}
    }

{% for row in range(held) %}
    partials[{{ row }}][lane / 8u][lane % 8u] = sum{{ row }};
{% endfor %}
    workgroupBarrier();
    if lane < 8u * ROWS {
        partials[lane / 8u][0][lane % 8u] = {% for i in range(workgroup_size // 8) %}{{ " + " if i }}partials[lane / 8u][{{ i }}][lane % 8u]{% endfor %};
    }
    workgroupBarrier();
    if lane < ROWS {
        finish(0u, top + lane, left, {% for i in range(8) %}{{ " + " if i }}partials[lane][0][{{ i }}]{% endfor %});
    }
}
