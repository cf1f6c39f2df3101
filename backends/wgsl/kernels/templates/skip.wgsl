{# The normalisations that first add a residual and a bias. #}
{% extends "affine.wgsl" %}

{% block element %}
    let sum = load_input(input_at(group, word)) + load_skip(skip_at(group, word));
    return sum{{ " + load_bias(bias_at(group, word))" if "bias" in has }};
{% endblock %}

{% block per_word %}
{{ super() }}
{% if "input_skip_bias_sum" in has %}
        store_input_skip_bias_sum(input_skip_bias_sum_at(group, word), x);
{% endif %}
{% endblock %}
