{# One function of one input, to which a bias may first be added. #}
{% extends "elementwise.wgsl" %}
{% block compute %}
{% include "activations.wgsl" %}

fn compute(word: u32) -> Word {
    let x = {% for tensor in tensors if not tensor.output %}{{ " + " if not loop.first }}load_{{ tensor.name }}({{ tensor.name }}_at(0u, word)){% endfor %};
{% if op == "Sigmoid" %}
    return sigmoid(x);
{% elif op == "Tanh" %}
    return safe_tanh(x);
{% elif op == "QuickGelu" %}
    return x * sigmoid(params.alpha * x);
{% elif op == "FastGelu" or attrs.get("approximate") == "tanh" %}
    return tanh_gelu(x);
{% else %}
    return gelu(x);
{% endif %}
}
{% endblock %}
