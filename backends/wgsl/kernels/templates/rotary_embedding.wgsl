{# The tables are read one element at a time, and their positions count tokens. #}
{% extends "elementwise.wgsl" %}
{% block compute %}
fn compute(word: u32) -> Word {
    let x = load_X(word);
    let column = word * WIDTH % params.head_size;
    if column >= 2u * params.pairs {
        return x;
    }
    let token = cos_cache_at(0u, word);
    let row = {{ "load_position_ids(token)" if "position_ids" in has else "token" }} * params.pairs;
{% if not attrs.interleaved %}
    let is_first = column < params.pairs;
    let reach = params.pairs / WIDTH;
    let partner = load_X(select(word - reach, word + reach, is_first)) * select(1.0, -1.0, is_first);
    let pair = select(column - params.pairs, column, is_first);
{% elif width == 1 %}
    let partner = load_X(word + 1u - 2u * (column & 1u)) * select(-1.0, 1.0, (column & 1u) == 1u);
    let pair = column / 2u;
{% else %}
    let partner = Word(-x.y, x.x{{ ", -x.w, x.z" if width == 4 }});
    let pair = column / 2u;
{% endif %}
{% for table in ("cos", "sin") %}
    let {{ table }}_angle = Word({% for i in range(width) %}load_{{ table }}_cache(row + pair + {{ i // 2 if attrs.interleaved else i }}u){{ ".x" if width > 1 }}, {% endfor %});
{% endfor %}
    return x * cos_angle + partner * sin_angle;
}
{% endblock %}
