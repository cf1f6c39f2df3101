{# Attention for many rows: two tiled products for each tile of keys. An invocation holds the scores
   of some blocks of four rows for the keys x, x + SIDE and so on, and some quads of their outputs. #}
{% extends "attention.wgsl" %}
{% block attend %}
{% set side = tiling.keys // 4 %}
{% set height = workgroup_size // side %}
{% set blocks, quads = range(tiling.rows // (4 * height)), range(tiling.columns // (4 * side)) %}
const SIDE = {{ side }}u;
const HEIGHT = WORKGROUP_SIZE / SIDE;
const DEPTH = 16u;

// DEPTH elements of each query and key. A line has a quad of one row of each block, or of SIDE keys.
// The gaps spread the lines over the banks.
var<workgroup> queries: array<array<vec4<f32>, ROWS / 4u + 1u>, DEPTH>;
var<workgroup> keys: array<array<vec4<f32>, SIDE + 1u>, DEPTH>;
var<workgroup> values: array<array<vec4<f32>, COLUMNS / 4u>, SIDE>;
var<workgroup> exchange: array<array<vec4<f32>, ROWS / 4u + 2u>, SIDE>;

fn attend(job: Job, local: u32) {
    // Neighbours in pairs read the same quad, which makes reading the tiles cheaper.
    let y = local % 2u + local / (2u * SIDE) * 2u;
    let x = local / 2u % SIDE;
{% for b in blocks %}
    let top{{ b }} = job.top + 4u * (y + {{ b }}u * HEIGHT);
    var largest{{ b }} = vec4(LOWEST);
    var total{{ b }} = vec4<f32>();
{% for c in quads %}
    var weighted{{ b }}_{{ c }} = mat4x4<f32>();
{% endfor %}
{% endfor %}

    var first = job.begin;
    loop {
{% for b in blocks %}
        var scores{{ b }} = mat4x4<f32>();
{% endfor %}
        var k = 0u;
        loop {
{% for step in range(4 * tiling.rows // workgroup_size) %}
            let query{{ step }} = query_quad(job, job.top + local / 4u + {{ step * workgroup_size // 4 }}u, k + local % 4u * 4u);
{% endfor %}
{% for step in range(4 * tiling.keys // workgroup_size) %}
            let key{{ step }} = widened_K(fetch_key(job, first + local / DEPTH + {{ step * workgroup_size // 16 }}u + local / 4u % 4u * SIDE, k + local % 4u * 4u));
{% endfor %}
            workgroupBarrier();
{% for name, each, count in (("queries", "query", tiling.rows), ("keys", "key", tiling.keys)) %}
{% for step in range(4 * count // workgroup_size) %}
            {{ name }}[local % DEPTH][local / DEPTH + {{ step * workgroup_size // 16 }}u] = {{ each }}{{ step }};
{% endfor %}
{% endfor %}
            workgroupBarrier();
{% for four in range(4) %}
            let keys{{ four }} = mat4x4({% for j in range(4) %}keys[{{ 4 * j + four }}][x], {% endfor %});
{% for b in blocks %}
            {
                let q = transpose(mat4x4({% for i in range(4) %}queries[{{ 4 * i + four }}][y + {{ b }}u * HEIGHT], {% endfor %}));
{% for j in range(4) %}
{% for n in range(4) %}
                scores{{ b }}[{{ j }}] = fma(q[{{ n }}], vec4(keys{{ four }}[{{ j }}][{{ n }}]), scores{{ b }}[{{ j }}]);
{% endfor %}
{% endfor %}
            }
{% endfor %}
{% endfor %}
            k += DEPTH;
            continuing {
                break if k >= params.size;
            }
        }

{% for b in blocks %}
{% for j in range(4) %}
        scores{{ b }}[{{ j }}] = scored(job, top{{ b }}, first + x + {{ j }}u * SIDE, scores{{ b }}[{{ j }}]);
{% endfor %}
        exchange[x][y + {{ b }}u * HEIGHT] = max(max(scores{{ b }}[0], scores{{ b }}[1]), max(scores{{ b }}[2], scores{{ b }}[3]));
{% endfor %}
        workgroupBarrier();
{% for b in blocks %}
        var raised{{ b }} = largest{{ b }};
{% for other in range(side) %}
        raised{{ b }} = max(raised{{ b }}, exchange[{{ other }}][y + {{ b }}u * HEIGHT]);
{% endfor %}
        let kept{{ b }} = exp(largest{{ b }} - raised{{ b }});
        largest{{ b }} = raised{{ b }};
        total{{ b }} *= kept{{ b }};
{% for c in quads %}
        weighted{{ b }}_{{ c }} = mat4x4({% for i in range(4) %}weighted{{ b }}_{{ c }}[{{ i }}] * kept{{ b }}[{{ i }}], {% endfor %});
{% endfor %}
{% endfor %}

        let end = first + KEYS;
        loop {
{% for step in range(side // height) %}
{% for c in quads %}
            let value{{ step }}_{{ c }} = widened_V(fetch_value(job, first + local / SIDE + {{ step }}u * HEIGHT, job.left + 4u * (local % SIDE + {{ c }}u * SIDE)));
{% endfor %}
{% endfor %}
            workgroupBarrier();
{% for b in blocks %}
            let weights{{ b }} = exp(scores{{ b }}[0] - largest{{ b }});
            // Moving the scores up keeps them in registers, which an index would not.
            scores{{ b }} = mat4x4(scores{{ b }}[1], scores{{ b }}[2], scores{{ b }}[3], scores{{ b }}[0]);
            total{{ b }} += weights{{ b }};
            exchange[x][y + {{ b }}u * HEIGHT] = weights{{ b }};
{% endfor %}
{% for step in range(side // height) %}
{% for c in quads %}
            values[local / SIDE + {{ step }}u * HEIGHT][local % SIDE + {{ c }}u * SIDE] = value{{ step }}_{{ c }};
{% endfor %}
{% endfor %}
            workgroupBarrier();
{% for other in range(side) %}
            {
{% for c in quads %}
                let quad{{ c }} = values[{{ other }}][x + {{ c }}u * SIDE];
{% endfor %}
{% for b in blocks %}
                let weight{{ b }} = exchange[{{ other }}][y + {{ b }}u * HEIGHT];
{% for c in quads %}
{% for i in range(4) %}
                weighted{{ b }}_{{ c }}[{{ i }}] = fma(quad{{ c }}, vec4(weight{{ b }}[{{ i }}]), weighted{{ b }}_{{ c }}[{{ i }}]);
{% endfor %}
{% endfor %}
{% endfor %}
            }
{% endfor %}
            first += SIDE;
            continuing {
                break if first >= end;
            }
        }
        continuing {
            break if first >= job.end;
        }
    }

    workgroupBarrier();
{% for b in blocks %}
    exchange[x][y + {{ b }}u * HEIGHT] = total{{ b }};
{% endfor %}
    workgroupBarrier();
{% for b in blocks %}
    total{{ b }} = {% for other in range(side) %}{{ " + " if other }}exchange[{{ other }}][y + {{ b }}u * HEIGHT]{% endfor %};
{% for c in quads %}
{% for i in range(4) %}
    deliver(job, top{{ b }} + {{ i }}u, job.left + 4u * (x + {{ c }}u * SIDE), Partial(weighted{{ b }}_{{ c }}[{{ i }}], largest{{ b }}[{{ i }}], total{{ b }}[{{ i }}]));
{% endfor %}
{% endfor %}
{% endfor %}
}
{% endblock %}
