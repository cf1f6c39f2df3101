{% extends "normalization.wgsl" %}
{% set centred = true %}

{% block per_group %}
{% if attrs.epsilon %}
    let inv_std_dev = 1.0 / (sqrt(moments.variance) + params.epsilon * per_unit);
{% else %}
    let inv_std_dev = rsqrt(moments.variance);
{% endif %}
{% endblock %}

{% block per_word %}
        store_Y(Y_at(group, word), deviation * inv_std_dev);
{% endblock %}
