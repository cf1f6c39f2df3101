{% set params = {"approximate: u32": "attrs.approximate == 'tanh'"} %}
    y[i] = select(erf_gelu(x[i]), tanh_gelu(x[i]), params.approximate != 0u);
