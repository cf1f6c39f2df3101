{% extends "elementwise.wgsl" %}
{% block compute %}
fn compute(word: u32) -> Word {
    return Word();
}
{% endblock %}
