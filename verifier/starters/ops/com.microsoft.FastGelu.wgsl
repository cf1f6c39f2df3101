{% set params = {"width: u32": "numel(shapes.bias) if has(bias) else 1"} %}
{% set when = "not has(bias) or len(shapes.bias) == 1" %}
    y[i] = tanh_gelu(x[i] + bias[i % params.width]);
