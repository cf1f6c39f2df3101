{% extends "reduction.wgsl" %}

{% block per_group %}
    let inv_rms = rsqrt(moments.variance + params.epsilon * per_unit * per_unit);
{% endblock %}

{% block per_word %}
        let z = load_gate(gate_at(group, word));
        let activation = {{ "sigmoid(z)" if attrs.activation == "sigmoid" else "z * sigmoid(z)" }};
        store_Y(Y_at(group, word), deviation * inv_rms * load_scale(scale_at(group, word)) * activation);
{% endblock %}
