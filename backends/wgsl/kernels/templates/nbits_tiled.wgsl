{# MatMulNBits for many rows. The weights are dequantised on their way into the tile. #}
{% extends "matmul.wgsl" %}
{% block right %}
{% include "nbits.wgsl" %}

// Beyond the edges, the last column and word are read again.
fn B_fetch(matrix: u32, k: u32, column: u32) -> u32 {
    return B[code_at(min(column, params.columns - 1u), min(k, params.depth - 1u), 32u / BITS)];
}

fn dequantised(word: u32, k: u32, column: u32) -> vec4<f32> {
    return weights_of(word, k, codings_of(min(column, params.columns - 1u), min(k, params.depth - 1u)));
}
{% endblock %}
