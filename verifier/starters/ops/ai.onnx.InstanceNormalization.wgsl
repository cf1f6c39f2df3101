{% from "rows.wgsl" import normalize %}
{% set params = {"epsilon: f32": "attrs.epsilon", "channels: u32": "shapes.input[1]"} %}
{% set width = "numel(shapes.input[2:])" %}
{{ normalize("input[start + i]", true, "output", "scale[row % params.channels]", "b[row % params.channels]") }}
