{% set params = {"alpha: f32": "attrs.alpha"} %}
    y[i] = a[i] * sigmoid(params.alpha * a[i]) * b[i];
