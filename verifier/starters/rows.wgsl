{# The loops that row-wise starters share. `x` is an expression for element i of the row. #}
{% macro each() %}
    for (var i = lane; i < params.width; i += LANES) {
{{ caller() }}    }
{% endmacro %}

{% macro mean_of(name, x) %}
    var {{ name }} = 0.0;
{% call each() %}
        {{ name }} += {{ x }};
{% endcall %}
    {{ name }} = workgroup_sum({{ name }}, lane) / f32(params.width);
{% endmacro %}

{% macro normalize(x, centred, output, scale, bias) %}
{% if centred %}
{{ mean_of("mean", x) }}
{% endif %}
{% set deviation = "(%s - mean)" % x if centred else x %}
{{ mean_of("variance", deviation ~ " * " ~ deviation) }}    let inv_std_dev = inverseSqrt(variance + params.epsilon);

{% call each() %}
        {{ output }}[start + i] = {{ deviation }} * inv_std_dev * {{ scale }}{{ " + " ~ bias if bias }};
{% endcall %}
{% endmacro %}

{% macro softmax(result) %}
    var largest = x[start];
{% call each() %}
        largest = max(largest, x[start + i]);
{% endcall %}
    largest = workgroup_max(largest, lane);

    var total = 0.0;
{% call each() %}
        total += exp(x[start + i] - largest);
{% endcall %}
    total = workgroup_sum(total, lane);

{% call each() %}
        y[start + i] = {{ result }};
{% endcall %}
{% endmacro %}
