{% from "rows.wgsl" import normalize %}
{% set params = {"epsilon: f32": "attrs.epsilon", "channels: u32": "shapes.X[1]", "places: u32": "numel(shapes.X[2:])"} %}
{% set width = "numel(shapes.X[1:]) // attrs.num_groups" %}
{{ normalize("x[start + i]", true, "y", "scale[(start + i) / params.places % params.channels]", "bias[(start + i) / params.places % params.channels]") }}
