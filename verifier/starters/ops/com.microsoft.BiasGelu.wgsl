{% set params = {"width: u32": "shapes.A[-1]"} %}
    c[i] = erf_gelu(a[i] + b[i % params.width]);
