{% extends "reduction.wgsl" %}

{% block per_group %}
    let factor = {{ "log(moments.variance)" if log else "1.0 / moments.variance" }};
    // The sum is below 1 only if every element is minus infinity, and the result is then NaN.
    let nan = select(StatBits(), StatBits(0x7fc00000u), moments.variance < Stat(0.5));
{% endblock %}

{% block per_word %}
        let y = {{ "(x - moments.rough) - factor" if log else "exp(x - moments.rough) * factor" }};
        store_Y(Y_at(group, word), bitcast<Word>(bitcast<WordBits>(y) | WordBits(nan)));
{% endblock %}
