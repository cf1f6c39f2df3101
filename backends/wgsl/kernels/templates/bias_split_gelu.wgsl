{% extends "elementwise.wgsl" %}
{% block compute %}
{% include "activations.wgsl" %}

fn compute(word: u32) -> Word {
    let x_at = X_at(0u, word);
    let b_at = bias_at(0u, word);
    let second_half = params.half_width / WIDTH;
    let value = load_X(x_at) + load_bias(b_at);
    let gate = load_X(x_at + second_half) + load_bias(b_at + second_half);
    return value * gelu(gate);
}
{% endblock %}
