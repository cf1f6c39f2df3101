{# Ops that take a `statistic` of each group: variance, mean_square, exponentials, largest, product,
   or sum, whose `term` is an expression of x. Each fills the block `per_group`, which sees `moments`.
   Unless it `reduces`, it also fills `per_word`, which sees `x`, and `deviation` in the moments' unit.

   The stage is `whole`, or else `measure` and `apply` with merge.wgsl between them. #}
{% extends "team.wgsl" %}

{# The first `sure` steps need no test, which would keep their loads from being in flight together. #}
{% macro each_word(sure=route.sure if stage == "whole" else 0) %}
{% if route.held %}
{% for step in range(route.held) %}
    {{ "if first + %du * LANES < end " % step if step >= sure }}{
        let word = first + {{ step }}u * LANES;
        let x = x{{ step }};
{{ caller() }}    }
{% endfor %}
{% else %}
    for (var word = first; word < end; word += LANES) {
        let x = element(group, word);
{{ caller() }}    }
{% endif %}
{% endmacro %}

{% block work %}
{% include "activations.wgsl" %}

// inverseSqrt and one Newton step, which is cheap when it is taken once for a whole group.
fn rsqrt(x: Stat) -> Stat {
    let guess = inverseSqrt(x);
    let refined = fma(0.5 * guess, fma(-x * guess, guess, Stat(1.0)), guess);
    return select(guess, refined, min(x, guess) > Stat(0.0));
}

fn element(group: u32, word: u32) -> Word {
{% block element %}
    return load_{{ tensors[0].name }}({{ tensors[0].name }}_at(group, word));
{% endblock %}
}

fn work(place: u32, team: u32, lane: u32, shuffled: u32) {
    // A team past the end repeats the last one and stores nothing: barriers need every lane.
    let items = params.groups * params.chunks;
{% if stage == "apply" %}
    // Backwards, to start with the chunks that were measured last and are still cached.
    let item = items - 1u - min(place, items - 1u);
{% else %}
    let item = min(place, items - 1u);
{% endif %}
{% if stage == "whole" %}
    let group = item;
    let start = 0u;
{% else %}
    let group = item % params.groups;
    let start = item / params.groups * params.chunk_words;
{% endif %}
    let first = start + lane;
    let end = min(start + params.chunk_words, params.words);
{% for step in range(route.held) %}
{% set word = "first + %du * LANES" % step %}
    let x{{ step }} = element(group, {{ word if stage == "whole" and step < route.sure else "min(%s, end - 1u)" % word }});
{% endfor %}

{% if stage == "apply" %}
    let moments = group_moments[group];
{% else %}
    let count = f32(end - start) * GROUP_ELEMENTS_PER_WORD;
    var moments = Moments(Stat(), Stat(), Stat(1.0), Stat());
    var sums = Pair();
{% if statistic in ("exponentials", "largest") %}
    var largest = {{ "element(group, start)" if statistic == "largest" else "Word(LOWEST)" }};
{% call each_word() %}
        largest = max(largest, x);
{% endcall %}
    moments.rough = team_max(Pair(largest_within_group(largest), Stat()), team, lane, shuffled).a;
{% endif %}
{% if statistic == "exponentials" %}
{% call each_word() %}
        sums.b += within_group(exp(x - moments.rough));
{% endcall %}
{% elif statistic == "sum" %}
{% call each_word() %}
        sums.b += within_group({{ term | default("x") }});
{% endcall %}
{% elif statistic == "product" %}
    var product = Word(1.0);
{% call each_word() %}
        product *= x;
{% endcall %}
    moments.rough = team_product(Pair(product_within_group(product), Stat()), team, lane, shuffled).a;
{% elif statistic == "variance" %}
    // Measured from a member of the group, the mean of a constant group is exact.
    let origin = element(group, start){{ "" if by_column or width == 1 else ".x" }};
{% call each_word() %}
        sums = plus(sums, Pair(within_group(x - origin), within_group(abs(x - origin))));
{% endcall %}
    sums = team_sum(sums, team, lane, shuffled);
    // Fewer bits make subtracting it exact more often, and the correction restores them.
    moments.rough = origin + bitcast<Stat>(bitcast<StatBits>(sums.a / count) & StatBits(0xffffff00u));
    moments.unit = unit_for(sums.b / count);

    // What the deviations add up to is the error of the rough mean.
    sums = Pair();
{% call each_word() %}
        let deviation = (x - moments.rough) * per(moments.unit);
        sums = plus(sums, Pair(within_group(deviation), within_group(deviation * deviation)));
{% endcall %}
{% elif statistic == "mean_square" %}
    // The squares are also summed in a huge unit, in case they overflow. The compiler must not
    // know that unit, or it would square it first.
    let per_huge = bitcast<f32>(opaque(0x1c800000u)); // 2^-70
{% call each_word() %}
        let shrunk = x * per_huge;
        sums = plus(sums, Pair(within_group(shrunk * shrunk), within_group(x * x)));
{% endcall %}
{% endif %}
{% if statistic not in ("largest", "product") %}
    sums = team_sum(sums, team, lane, shuffled);
{% endif %}
{% if statistic == "mean_square" %}
    let huge = sums.a > Stat(0x1p-20f);
    moments.unit = select(moments.unit, Stat(0x1p70f), huge);
    sums = Pair(Stat(), select(sums.b, sums.a, huge));
{% endif %}
{% if statistic in ("exponentials", "sum") %}
    moments.variance = sums.b;
{% elif statistic in ("variance", "mean_square") %}
    moments = settled(moments, sums, count);
{% endif %}
{% endif %}
    if place >= items {
        return;
    }

{% if stage == "measure" %}
    if lane == 0u {
        chunk_moments[item] = moments;
    }
{% else %}
    let per_unit = per(moments.unit);
{% block per_group scoped %}{% endblock %}
{% if not reduces %}
{% set storing %}
        let deviation = {{ "((x - moments.rough) - moments.correction)" if statistic == "variance" else "x" }} * per_unit;
{% block per_word scoped %}{% endblock %}
{% endset %}
{% if stage == "apply" and route.held and route.sure %}
    if end - start == params.chunk_words {
{% call each_word(sure=route.held) %}{{ storing }}{% endcall %}
        return;
    }
{% endif %}
{% call each_word() %}{{ storing }}{% endcall %}
{% endif %}
{% endif %}
}
{% endblock %}
