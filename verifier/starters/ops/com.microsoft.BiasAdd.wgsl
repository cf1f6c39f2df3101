{% set params = {"width: u32": "shapes.X[-1]"} %}
    y[i] = x[i] + bias[i % params.width] + skip[i];
