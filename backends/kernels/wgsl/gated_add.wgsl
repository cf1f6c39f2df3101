{% extends "elementwise.wgsl" %}
{% block compute %}
fn compute(word: u32) {
    var product = round_to_t(load_Y(Y_at(0u, word)) * load_gate(gate_at(0u, word)));
{% if not half %}
    // The compiler cannot know that this mask is zero, so it cannot fuse the product into the sum.
    product = bitcast<Word>(bitcast<WordBits>(product) ^ WordBits(params.words >> 31u));
{% endif %}
    store_output(output_at(0u, word), load_X(X_at(0u, word)) + product);
}
{% endblock %}
