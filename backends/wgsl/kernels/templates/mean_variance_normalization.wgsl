{% extends "reduction.wgsl" %}

{% block per_group %}
{% if attrs.epsilon %}
    let inv_std_dev = 1.0 / (sqrt(moments.variance) + params.epsilon * per_unit);
{% else %}
    let inv_std_dev = rsqrt(moments.variance);
{% endif %}
    // A constant group gives 0 / 0. NVIDIA folds that to 0 where it can, so set NaN's bits.
    let nan = select(StatBits({{ "0u" if attrs.epsilon else "0x7fc00000u" }}), StatBits(), moments.variance > Stat());
{% endblock %}

{% block per_word %}
        store_Y(Y_at(group, word), bitcast<Word>(bitcast<WordBits>(deviation * inv_std_dev) | WordBits(nan)));
{% endblock %}
