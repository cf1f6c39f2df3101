{% from "rows.wgsl" import each %}
{% set when = "axes == [len(shapes.data) - 1] and numel(shapes.data) and rows <= 100000" %}
{% set width = "shapes.data[-1]" %}
    var total = 0.0;
{% call each() %}
        total += data[start + i];
{% endcall %}
    total = workgroup_sum(total, lane);
    if lane == 0u {
        reduced[row] = total{{ " / f32(params.width)" if op.name == "ReduceMean" }};
    }
