{# The prelude of the tiled kernels, which see a float tensor as rows and a row as quads. A row
   starts at the element `start`, and `column` is a multiple of four. #}
{% include "prelude.wgsl" %}
{% for tensor in tensors if "float" in tensor.dtype %}
{% set name, scalar = tensor.name, tensor.width == 1 %}
{% if tensor.output %}
fn store_quad_of_{{ name }}(start: u32, column: u32, length: u32, quad: vec4<f32>) {
{% for i in range(4 if scalar else 1) %}
    if column + {{ i }}u < length {
        store_{{ name }}((start + column) / {{ tensor.width }}u + {{ i }}u, quad{{ "[%d]" % i if scalar }});
    }
{% endfor %}
}
{% else %}
{% if scalar %}
{% set is_raw = tensor.half and "shader-f16" in features %}
alias {{ name }}_word = array<{{ "f16" if is_raw else "f32" }}, 4>;

fn element_of_{{ name }}(at: u32) -> {{ "f16" if is_raw else "f32" }} {
    return {{ name ~ "[at]" if is_raw else "load_%s(at).x" % name }};
}

fn widened_{{ name }}(word: {{ name }}_word) -> vec4<f32> {
    return vec4({% for i in range(4) %}f32(word[{{ i }}]), {% endfor %});
}

{% endif %}
// Four neighbours in a row of {{ name }}, with zeros beyond its end. Nothing waits for them to
// arrive until they are widened.
fn fetch_{{ name }}(start: u32, column: u32, length: u32) -> {{ name }}_word {
    var word = {{ name }}_word();
{% for i in range(4 if scalar else 1) %}
    if column + {{ i }}u < length {
{% if scalar %}
        word[{{ i }}] = element_of_{{ name }}(start + column + {{ i }}u);
{% else %}
        word = {{ name }}[(start + column) / 4u];
{% endif %}
    }
{% endfor %}
    return word;
}

fn quad_of_{{ name }}(start: u32, column: u32, length: u32) -> vec4<f32> {
    return widened_{{ name }}(fetch_{{ name }}(start, column, length));
}
{% endif %}

{% endfor %}
