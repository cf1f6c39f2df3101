{% extends "elementwise.wgsl" %}
{% block compute %}
fn compute(word: u32) -> Word {
    return load_X(X_at(0u, word)) + load_bias(bias_at(0u, word)) + load_skip(skip_at(0u, word));
}
{% endblock %}
