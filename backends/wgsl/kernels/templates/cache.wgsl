{# Fills each cache with its past and then its fresh rows, a quad to each invocation. Rows past an
   entry's length are left alone, as are the old ones if the cache is the past itself. #}
{% include "heads.wgsl" %}

{% for kind, fill in fills.items() %}
fn fill_{{ kind }}(item: u32) {
    let size = params.{{ kind }}_size;
    let line = item / ((size + 3u) / 4u);
    if line >= params.{{ kind }}_lines {
        return;
    }
    let column = item % ((size + 3u) / 4u) * 4u;
    let head = line / params.{{ kind }}_rows % params.groups;
    let batch = line / params.{{ kind }}_rows / params.groups;
    let span = span_of(batch);
    let row = line % params.{{ kind }}_rows{{ " + span.old" if fill.in_place }};
    let token = row{{ " + span.dropped" if fill.drops }};
    if token >= span.old + span.fresh {
        return;
    }
    var quad = vec4<f32>();
    if token >= span.old {
        quad = quad_of_fresh_{{ kind }}(fresh_{{ kind }}_row(batch, head, token - span.old), column, size);
{% if "past_" ~ kind in has %}
    } else {
        quad = quad_of_past_{{ kind }}(past_{{ kind }}_row(batch, head, token), column, size);
{% endif %}
    }
    store_quad_of_cache_{{ kind }}(cache_{{ kind }}_row(batch, head, row), column, size, quad);
}

{% endfor %}
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) local: u32,
) {
    // The caches take workgroups in turn.
    let workgroup_number = flat_workgroup(id, grid);
{% for kind in fills %}
    if workgroup_number % {{ fills | length }}u == {{ loop.index0 }}u {
        fill_{{ kind }}(workgroup_number / {{ fills | length }}u * WORKGROUP_SIZE + local);
    }
{% endfor %}
}
