{# A convolution whose groups have too few filters to share a tile. The loop takes `taps` terms at a
   turn, so that their loads are in flight together, and neighbouring windows share them. #}
{% extends "each_quad.wgsl" %}
{% block sum %}
{% include "patches.wgsl" %}

fn sum_for(quad: u32, matrix: u32, row: u32, column: u32) -> vec4<f32> {
    let weights = (A_at(matrix, 0u) * params.rows + row) * params.depth;
    var sum = vec4<f32>();
    for (var turn = 0u; turn < params.depth / {{ taps }}u; turn++) {
{% for tap in range(taps) %}
        sum = fma(load_A(weights + turn * {{ taps }}u + {{ tap }}u), widened_B(fetch_patches(matrix, turn * {{ taps }}u / params.window, turn * {{ taps }}u % params.window + {{ tap }}u, column)), sum);
{% endfor %}
    }
    return sum;
}
{% endblock %}
