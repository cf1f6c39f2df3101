{% from "rows.wgsl" import normalize %}
{% set params = {"epsilon: f32": "attrs.epsilon"} %}
{% set when = "shapes.skip == shapes.input" %}
{% set width = "shapes.input[-1]" %}
{{ normalize("(input[start + i] + skip[start + i] + bias[i])", true, "output", "gamma[i]", "beta[i]") }}
