{# Ops without a reduction. Each defines `fn compute(word: u32) -> Word`, a word of its output. #}
{% include "prelude.wgsl" %}
{% block compute %}{% endblock %}

const LANE_WORDS = {{ lane_words }}u;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
) {
    let first = flat_workgroup(id, grid) * WORKGROUP_SIZE * LANE_WORDS + lane;
    // No store comes before the last load, so that all the loads can be in flight at once.
{% for step in range(lane_words) %}
    let word{{ step }} = first + {{ step }}u * WORKGROUP_SIZE;
    let result{{ step }} = compute(min(word{{ step }}, params.words - 1u));
{% endfor %}
{% set output = tensors[-1].name %}
{% for step in range(lane_words) %}
    if word{{ step }} < params.words {
        store_{{ output }}({{ output }}_at(0u, word{{ step }}), result{{ step }});
    }
{% endfor %}
}
