{% from "rows.wgsl" import softmax %}
{% set when = "axes == [len(shapes.X) - 1] and numel(shapes.X) and rows <= 100000" %}
{% set width = "shapes.X[-1]" %}
{{ softmax("exp(x[start + i] - largest) / total") }}
