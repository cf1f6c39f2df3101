{# Ops without a reduction. Each defines `fn compute(word: u32)`. #}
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
{% for step in range(lane_words) %}
    if first + {{ step }}u * WORKGROUP_SIZE < params.words {
        compute(first + {{ step }}u * WORKGROUP_SIZE);
    }
{% endfor %}
}
