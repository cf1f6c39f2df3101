{% from "rows.wgsl" import normalize %}
{% set values = {"row": "shapes.X[attrs.axis:]"} %}
{% set params = {"epsilon: f32": "attrs.epsilon"} %}
{% set when = "shapes.Scale == row and (not has(B) or shapes.B == row)" %}
{% set width = "numel(row)" %}
{{ normalize("x[start + i]", true, "y", "scale[i]", "b[i]") }}
