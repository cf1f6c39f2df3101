{% extends "normalization.wgsl" %}
{% set centred = true %}

{% block per_group %}
    let inv_std_dev = rsqrt(moments.variance{{ " + params.epsilon * per_unit * per_unit" if attrs.epsilon }});
    if first == 0u {
{% if "Mean" in has %}
        store_Mean(Mean_at(group, 0u), moments.rough + moments.correction);
{% endif %}
{% if "InvStdDev" in has %}
        store_InvStdDev(InvStdDev_at(group, 0u), inv_std_dev * per_unit);
{% endif %}
    }
{% endblock %}

{% block per_word %}
        var y = quickly_round_to_t(deviation * inv_std_dev) * load_Scale(Scale_at(group, word));
{% if "B" in has %}
        y = quickly_round_to_t(y) + load_B(B_at(group, word));
{% endif %}
        store_Y(Y_at(group, word), y);
{% endblock %}
