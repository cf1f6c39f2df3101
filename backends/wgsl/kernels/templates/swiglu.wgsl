{% extends "elementwise.wgsl" %}
{% block compute %}
{% include "activations.wgsl" %}

fn compute(word: u32) -> Word {
    let a = load_A(A_at(0u, word));
    let gate = quickly_round_to_t(sigmoid(quickly_round_to_t(params.alpha * a)));
    return quickly_round_to_t(a * gate) * load_B(B_at(0u, word));
}
{% endblock %}
