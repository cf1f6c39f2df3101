{% set params = {"width: u32": "shapes.X[-1]"} %}
    output[i] = x[i] + y[i] * gate[i / params.width];
