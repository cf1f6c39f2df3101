{% from "rows.wgsl" import normalize %}
{% set params = {"epsilon: f32": "attrs.epsilon", "silu: u32": "attrs.activation != 'sigmoid'"} %}
{% set width = "numel(shapes.scale)" %}
{{ normalize("x[start + i]", false, "y", "scale[i] * sigmoid(gate[start + i]) * select(1.0, gate[start + i], params.silu != 0u)", none) }}
