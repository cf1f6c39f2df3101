{% from "rows.wgsl" import each, mean_of %}
{% set params = {"epsilon: f32": "attrs.epsilon"} %}
{% set when = "axes == [len(shapes.X) - 1] and numel(shapes.X) and rows <= 100000" %}
{% set width = "shapes.X[-1]" %}
{{ mean_of("mean", "x[start + i]") }}
{{ mean_of("variance", "(x[start + i] - mean) * (x[start + i] - mean)") }}
{% call each() %}
        y[start + i] = (x[start + i] - mean) / (sqrt(variance) + params.epsilon);
{% endcall %}
