{% from "rows.wgsl" import normalize %}
{% set values = {"row": "shapes.X[attrs.axis:]"} %}
{% set params = {"epsilon: f32": "attrs.epsilon"} %}
{% set when = "shapes.scale == row" %}
{% set width = "numel(row)" %}
{{ normalize("x[start + i]", false, "y", "scale[i]", none) }}
