{% extends "elementwise.wgsl" %}
{% block compute %}
fn compute(word: u32) -> Word {
    var product = round_to_t(load_Y(Y_at(0u, word)) * load_gate(gate_at(0u, word)));
{% if not half %}
    // Keeps the product from being fused into the sum.
    product = bitcast<Word>(bitcast<WordBits>(product) ^ WordBits(opaque(0u)));
{% endif %}
    return load_X(X_at(0u, word)) + product;
}
{% endblock %}
