{% extends "reduction.wgsl" %}

{% block per_group %}
    if first == 0u {
        let terms = {{ "f32(params.words) * GROUP_ELEMENTS_PER_WORD" if average else "1.0" }};
        store_reduced(reduced_at(group, 0u), moments.variance / terms);
    }
{% endblock %}
