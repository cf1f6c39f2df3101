{% set params = {"alpha: f32": "attrs.alpha"} %}
    y[i] = x[i] * sigmoid(params.alpha * x[i]);
