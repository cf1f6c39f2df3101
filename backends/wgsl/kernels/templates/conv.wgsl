{# A convolution as a product. The matrix of patches is never stored. #}
{% extends "matmul.wgsl" %}
{% block right %}
{% include "patches.wgsl" %}

fn B_fetch(matrix: u32, k: u32, column: u32) -> B_word {
    return fetch_patches(matrix, k / params.window, k % params.window, column);
}
{% endblock %}
