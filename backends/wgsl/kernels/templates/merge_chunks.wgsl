{# Merges what attention found in each chunk of the keys. A workgroup takes QUADS quads of one row,
   and LANES lanes share the chunks of each, four at a turn. #}
{% include "heads.wgsl" %}
{% include "attended.wgsl" %}

const LANES = {{ lanes }}u;
const QUADS = WORKGROUP_SIZE / LANES;

var<workgroup> found: array<array<Partial, QUADS>, LANES>;

fn found_in(batch: u32, head: u32, token: u32, chunk: u32, quad: u32) -> Partial {
    var statistics = vec4(LOWEST, 0.0, 0.0, 0.0);
    var weighted = vec4<f32>();
    if chunk < params.chunks {
        let start = partials_at_chunk(batch, head, token, chunk);
        statistics = load_partials(start);
        weighted = load_partials(start + 1u + quad);
    }
    return Partial(weighted, statistics.x, statistics.y);
}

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
    let y = local / QUADS;
    let x = local % QUADS;
    let quad = min(item % params.across * QUADS + x, (params.columns - 1u) / 4u);
    let row = item / params.across;
    let token = row % params.queries;
    let head = row / params.queries % (params.groups * params.sharing);
    let batch = row / params.queries / (params.groups * params.sharing);

    var own = Partial(vec4<f32>(), LOWEST, 0.0);
    for (var chunk = y; chunk < params.chunks; chunk += 4u * LANES) {
{% for step in range(4) %}
        let found{{ step }} = found_in(batch, head, token, chunk + {{ step }}u * LANES, quad);
{% endfor %}
        own = merged(own, merged(merged(found0, found1), merged(found2, found3)));
    }
    found[y][x] = own;
    workgroupBarrier();
    if y == 0u {
{% for other in range(1, lanes) %}
        own = merged(own, found[{{ other }}][x]);
{% endfor %}
        conclude(batch, head, token, 4u * (item % params.across * QUADS + x), own);
    }
}
