{# Adds up what each share of a product's terms gave. #}
{% extends "each_quad.wgsl" %}
{% block sum %}
fn sum_for(quad: u32, matrix: u32, row: u32, column: u32) -> vec4<f32> {
    return {% for split in range(splits) %}{{ " + " if split }}load_partials({{ split }}u * params.quads + quad){% endfor %};
}
{% endblock %}
