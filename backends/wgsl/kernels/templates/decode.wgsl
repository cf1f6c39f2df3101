{# Attention for four rows, where reading the cache is the cost. Nothing in it is read twice, so it
   goes straight to registers, a tile ahead of its use. Eight lanes share each key. A team of LANES
   shares each value, and keeps a softmax of its own until the end. #}
{% extends "attention.wgsl" %}
{% block attend %}
{% set teams = 4 * workgroup_size // tiling.columns %}
{% set keys, values = range(8 * tiling.keys // workgroup_size), range(tiling.keys // teams) %}
{% set rows, each_row = range(tiling.rows), ("xyzw"[:tiling.rows] * 4)[:4] %}
{% set strips = range(tiling.size // 32) %}
const LANES = COLUMNS / 4u;
const TEAMS = WORKGROUP_SIZE / LANES;

var<workgroup> queries: array<array<array<vec4<f32>, 8>, {{ strips | length }}>, ROWS>;
// The eight parts of each key's products, or at the end each lane's sums. The gap spreads the banks.
var<workgroup> parts: array<array<vec4<f32>, WORKGROUP_SIZE + 2u>, 4>;
var<workgroup> scores: array<array<vec4<f32>, TEAMS>, {{ values | length }}>;
var<workgroup> team_largest: array<vec4<f32>, TEAMS>;
var<workgroup> team_totals: array<vec4<f32>, TEAMS>;

{% macro fetch_keys(declared) %}
{% for j in keys %}
{% for strip in strips %}
    {{ declared }} key{{ j }}_{{ strip }} = fetch_key(job, first + y + {{ j * workgroup_size // 8 }}u, 4u * x + {{ 32 * strip }}u);
{% endfor %}
{% endfor %}
{% endmacro %}
{% macro fetch_values(declared, first) %}
{% for j in values %}
    {{ declared }} value{{ j }} = fetch_value(job, {{ first }} + team + {{ j }}u * TEAMS, column);
{% endfor %}
{% endmacro %}
fn attend(job: Job, local: u32) {
    let y = local / 8u;
    let x = local % 8u;
    let team = local / LANES;
    let column = job.left + local % LANES * 4u;
    var first = job.begin;
{{ fetch_keys("var") }}{{ fetch_values("var", "first") }}
    for (var line = y; line < ROWS * {{ strips | length }}u; line += WORKGROUP_SIZE / 8u) {
        queries[line % ROWS][line / ROWS][x] = query_quad(job, job.top + line % ROWS, line / ROWS * 32u + 4u * x);
    }
    workgroupBarrier();

    var largest = vec4(LOWEST);
    var total = vec4<f32>();
{% for i in rows %}
    var weighted{{ i }} = vec4<f32>();
{% endfor %}
    loop {
{% for j in keys %}
        var sum{{ j }} = vec4<f32>();
{% endfor %}
{% for strip in strips %}
        let q{{ strip }} = transpose(mat4x4({% for i in range(4) %}queries[{{ i % tiling.rows }}][{{ strip }}][x], {% endfor %}));
{% for j in keys %}
{% for n in range(4) %}
        sum{{ j }} = fma(q{{ strip }}[{{ n }}], vec4(widened_K(key{{ j }}_{{ strip }})[{{ n }}]), sum{{ j }});
{% endfor %}
{% endfor %}
{% endfor %}
{% for j in keys %}
        parts[x % 4u][2u * (y + {{ j * workgroup_size // 8 }}u) + x / 4u] = sum{{ j }};
{% endfor %}
        let own = first + local;
        first += KEYS;
{{ fetch_keys("   ") }}
        workgroupBarrier();
        if local < KEYS {
            let products = {% for j in range(8) %}{{ " + " if j }}parts[{{ j % 4 }}][2u * local + {{ j // 4 }}u]{% endfor %};
            scores[local / TEAMS][local % TEAMS] = scored(job, job.top, own, products);
        }
        workgroupBarrier();

        var raised = largest.{{ each_row }};
{% for j in values %}
        raised = max(raised, scores[{{ j }}][team].{{ each_row }});
{% endfor %}
        let kept = exp(largest - raised);
        largest = raised;
        total *= kept;
{% for i in rows %}
        weighted{{ i }} *= kept[{{ i }}];
{% endfor %}
{% for j in values %}
        let weights{{ j }} = exp(scores[{{ j }}][team].{{ each_row }} - largest);
        total += weights{{ j }};
{% for i in rows %}
        weighted{{ i }} = fma(widened_V(value{{ j }}), vec4(weights{{ j }}[{{ i }}]), weighted{{ i }});
{% endfor %}
{% endfor %}
{{ fetch_values("   ", "first") }}
        continuing {
            break if first >= job.end;
        }
    }

{% for i in rows %}
    parts[{{ i }}][local] = weighted{{ i }};
{% endfor %}
    if local % LANES == 0u {
        team_largest[team] = largest;
        team_totals[team] = total;
    }
    workgroupBarrier();
    for (var row = team; row < ROWS; row += TEAMS) {
        var whole = Partial(vec4<f32>(), LOWEST, 0.0);
{% for other in range(teams) %}
        whole = merged(whole, Partial(parts[row][{{ other }}u * LANES + local % LANES], team_largest[{{ other }}][row], team_totals[{{ other }}][row]));
{% endfor %}
        deliver(job, job.top + row, column, whole);
    }
}
{% endblock %}
