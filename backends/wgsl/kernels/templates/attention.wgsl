{# Attention by online softmax. The queries of all the heads that share a key head are the rows of
   one matrix, token by token. A workgroup takes ROWS of them, COLUMNS of the values,
   and one chunk of the keys that they see, KEYS at a time. A vector that is not a quad of some row
   has one element for each of four rows. Each route defines `fn attend(job, local)`. #}
{% include "heads.wgsl" %}
{% include "activations.wgsl" %}

const ROWS = {{ tiling.rows }}u;
const KEYS = {{ tiling.keys }}u;
const COLUMNS = {{ tiling.columns }}u;

struct Job {
    batch: u32,
    group: u32,
    top: u32,
    left: u32,
    chunk: u32,
    // The chunk's keys.
    begin: u32,
    end: u32,
    span: Span,
}

// Beyond the last row, that is computed again, and never stored.
fn token_of(row: u32) -> u32 {
    return min(row, params.rows - 1u) / params.sharing;
}

fn head_of(job: Job, row: u32) -> u32 {
    return job.group * params.sharing + row % params.sharing;
}

fn query_quad(job: Job, row: u32, column: u32) -> vec4<f32> {
    return quad_of_Q(Q_row(job.batch, head_of(job, row), token_of(row)), column, params.size);
}

// Beyond the chunk these are zeros, since the rest of a cache may hold anything.
fn fetch_key(job: Job, key: u32, column: u32) -> K_word {
    return fetch_K(K_row(job.batch, job.group, key), column, select(0u, params.size, key < job.end));
}

fn fetch_value(job: Job, key: u32, column: u32) -> V_word {
    return fetch_V(V_row(job.batch, job.group, key), column, select(0u, params.columns, key < job.end));
}

// Scales, caps and masks one key's products with four rows, from `top` on.
fn scored(job: Job, top: u32, key: u32, products: vec4<f32>) -> vec4<f32> {
    var scores = products * params.scale;
    if params.softcap != 0.0 {
        scores = safe_tanh(scores / params.softcap) * params.softcap;
    }
    let tokens = vec4({% for i in range(4) %}token_of(top + {{ i }}u), {% endfor %});
    let ahead = i32(key) - job.span.first - vec4<i32>(tokens);
    var seen = vec4(key < job.end) & (ahead >= vec4(-i32(params.before))) & (ahead <= vec4(i32(params.after)));
{% if "mask" in has %}
    if key < job.end {
{% for i in range(4) %}
        let mask{{ i }} = load_mask(mask_row(job.batch, head_of(job, top + {{ i }}u), tokens[{{ i }}]) + job.span.evicted + key);
{% endfor %}
{% if has.mask.dtype == "bool" %}
        seen &= vec4(mask0, mask1, mask2, mask3) != vec4(0u);
{% else %}
        scores += vec4(mask0.x, mask1.x, mask2.x, mask3.x);
{% endif %}
    }
{% endif %}
    return select(vec4(minus_infinity()), scores, seen);
}

{% include "attended.wgsl" %}

fn deliver(job: Job, row: u32, column: u32, found: Partial) {
    if row >= params.rows || column >= params.columns {
        return;
    }
    let head = head_of(job, row);
{% if "partials" in has %}
    let start = partials_at_chunk(job.batch, head, token_of(row), job.chunk);
    store_partials(start + 1u + column / 4u, found.weighted);
    if column == 0u {
        store_partials(start, vec4(found.largest, found.total, 0.0, 0.0));
    }
{% else %}
    conclude(job.batch, head, token_of(row), column, found);
{% endif %}
}

{% block attend %}{% endblock %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) local: u32,
) {
    let item = flat_workgroup(id, grid);
    if item >= params.items {
        return;
    }
    let left = item % params.across * COLUMNS;
    let count = params.items / params.across / params.down;
    let part = item / params.across % count;
    // The last rows go first, because under a causal mask they take longest.
    let top = (params.down - 1u - item / params.across / count) * ROWS;
    let chunk = part % params.chunks;
    let batch = part / params.chunks / params.groups;
    let span = span_of(batch);

    // The chunks share out only the keys that some row sees.
    let last = span.first + i32(token_of(top + ROWS - 1u)) + i32(params.after);
    let end = min(u32(max(last + 1, 0)), min(span.old + span.fresh, params.most_keys));
    let begin = min(u32(max(span.first + i32(token_of(top)) - i32(params.before), 0)), end);
    let share = (end - begin + KEYS * params.chunks - 1u) / (KEYS * params.chunks) * KEYS;
    let own = begin + chunk * share;
    let group = part / params.chunks % params.groups;
    attend(Job(batch, group, top, left, chunk, own, min(own + share, end), span), local);
}
