{# Y = A B, by tiles. A workgroup takes DEPTH terms at a time through workgroup memory, and each
   invocation keeps its outputs in registers, as blocks of 4 x 4. An op whose B is not a plain
   matrix fills the block `right`. #}
{% include "quads.wgsl" %}
{% set a = {"name": "A", "side": tile.rows, "by_depth": not a_transposed, "first": "top", "lane": "y"} %}
{% set b = {"name": "B", "side": tile.columns, "by_depth": b_transposed, "first": "left", "lane": "x"} %}
{% set fours = tile.depth // 4 %}
const DEPTH = {{ tile.depth }}u;

// A tile has a line for each term. If its operand's quads run along the terms, they are taken apart,
// and the order of the lines and the gap after each spread those stores over the banks. Each index
// has an array of its own, so that wgpu's bounds checks leave the constant ones alone.
{% for each in (a, b) %}
var<workgroup> {{ each.name }}_tile: array<array<{{ "array<f32, 4>" if each.by_depth else "vec4<f32>" }}, {{ each.side.extent // 4 + each.by_depth * tile.gap }}>, DEPTH>;

fn {{ each.name }}_quad(k: u32, block: u32) -> vec4<f32> {
{% if each.by_depth %}
    let quad = {{ each.name }}_tile[k % 4u * {{ fours }}u + k / 4u][block];
    return vec4(quad[0], quad[1], quad[2], quad[3]);
{% else %}
    return {{ each.name }}_tile[k][block];
{% endif %}
}

{% endfor %}
{% macro plain(each, extent) %}
{% set name, lines = each.name, "params." ~ extent %}
fn {{ name }}_fetch(matrix: u32, k: u32, line: u32) -> {{ name }}_word {
    let first = {{ name }}_at(matrix, 0u) * {{ lines }} * params.depth;
{% if whole_steps and each.by_depth %}
    return {{ name }}[(first + min(line, {{ lines }} - 1u) * params.depth) / 4u + k / 4u];
{% elif whole_steps %}
    return {{ name }}[first / 4u + k * ({{ lines }} / 4u) + min(line, {{ lines }} - 4u) / 4u];
{% elif each.by_depth %}
    return fetch_{{ name }}(first + line * params.depth, k, select(0u, params.depth, line < {{ lines }}));
{% else %}
    return fetch_{{ name }}(first + k * {{ lines }}, line, select(0u, {{ lines }}, k < params.depth));
{% endif %}
}
{% endmacro %}
// These give four neighbours in memory, from the term k of a row or column on. Terms past the end
// are zero. What lies past the last row or column is never stored.
{{ plain(a, "rows") }}
{% block right scoped %}
{{ plain(b, "columns") }}
{% endblock %}

{% include "epilogue.wgsl" %}

{# Each quad that an invocation brings in: its name, and its term and row or column in the tile. #}
{% macro each_load() %}
{% for each in (a, b) %}
{% set per_line = (tile.depth if each.by_depth else each.side.extent) // 4 %}
{% for step in range(tile.loads(each.side)) %}
{% set line, along = "(local / %du + %du)" % (per_line, step * workgroup_size // per_line), "(local %% %du * 4u)" % per_line %}
{{ caller(each, each.name ~ step, *((along, line) if each.by_depth else (line, along))) -}}
{% endfor %}
{% endfor %}
{% endmacro %}
{% macro fetch(declared) %}
{% call(each, word, term, line) each_load() %}
    {{ declared }} {{ word }} = {{ each.name }}_fetch(matrix, k + {{ term }}, {{ each.first }} + {{ line }});
{% endcall %}
{% endmacro %}
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) local: u32,
) {
    let item = flat_workgroup(id, grid);
    if item >= params.tiles * params.splits {
        return;
    }
    let split = {{ "item / params.tiles" if "partials" in has else "0u" }};
    let matrix = item % params.tiles / (params.down * params.across);
    let top = item % params.down * {{ tile.rows.extent }}u;
    let left = item / params.down % params.across * {{ tile.columns.extent }}u;
    // Neighbours read the same quads in pairs, which makes reading the tiles cheaper.
{% set run = [tile.columns.lanes, 8] | min %}
    let y = local % 2u + local / {{ 2 * run }}u % 2u * 2u + local / {{ 4 * tile.columns.lanes }}u * 4u;
    let x = local / 2u % {{ run }}u + local / {{ 4 * run }}u % {{ tile.columns.lanes // run }}u * {{ run }}u;
{% for i in range(4 * tile.rows.blocks) %}
{% for j in range(tile.columns.blocks) %}
    var sum{{ i }}_{{ j }} = vec4<f32>();
{% endfor %}
{% endfor %}

    var k = split * params.share;
    let end = min(k + params.share, params.depth);
{{ fetch("var") }}
    loop {
{% call(each, word, term, line) each_load() %}
{% if has[each.name].dtype == "bits" %}
        let quad_{{ word }} = dequantised({{ word }}, k + {{ term }}, left + {{ line }});
{% else %}
        let quad_{{ word }} = widened_{{ each.name }}({{ word }});
{% endif %}
{% endcall %}
        workgroupBarrier();
{% call(each, word, term, line) each_load() %}
{% for n in range(4) if each.by_depth %}
        {{ each.name }}_tile[local % {{ fours }}u + {{ n * fours }}u][{{ line }} / 4u][local / {{ fours }}u % 4u] = quad_{{ word }}[{{ n }}];
{% else %}
        {{ each.name }}_tile[{{ term }}][{{ line }} / 4u] = quad_{{ word }};
{% endfor %}
{% endcall %}
        // The next terms are on their way while these are multiplied. NVIDIA's compiler starts
        // loads soonest before the barrier, but there it waits for any that need more than a move.
        k += DEPTH;
{% if whole_steps %}
        if k < end {
{{ fetch("       ") }}        }
{% endif %}
        workgroupBarrier();
{{ fetch("   ") if not whole_steps }}
{% for k in range(tile.depth) %}
        {
{% for each in (a, b) %}
{% for j in range(each.side.blocks) %}
            let {{ each.name | lower }}{{ j }} = {{ each.name }}_quad({{ k }}u, {{ each.lane }} + {{ j * each.side.lanes }}u);
{% endfor %}
{% endfor %}
{% for i in range(4 * tile.rows.blocks) %}
{% for j in range(tile.columns.blocks) %}
            sum{{ i }}_{{ j }} = fma(b{{ j }}, vec4(a{{ i // 4 }}[{{ i % 4 }}]), sum{{ i }}_{{ j }});
{% endfor %}
{% endfor %}
        }
{% endfor %}
        continuing {
            break if k >= end;
        }
    }

{% for i in range(4 * tile.rows.blocks) %}
{% for j in range(tile.columns.blocks) %}
    {{ "keep(split, " if "partials" in has else "finish(" }}matrix, top + 4u * y + {{ i // 4 * 4 * tile.rows.lanes + i % 4 }}u, left + 4u * x + {{ 4 * j * tile.columns.lanes }}u, sum{{ i }}_{{ j }});
{% endfor %}
{% endfor %}
}
