{% set params = {"depth: u32": "shapes.B[0]", "columns: u32": "shapes.B[1]"} %}
{% set when = "len(shapes.B) == 2" %}
    let row = i / params.columns;
    var total = 0.0;
    for (var k = 0u; k < params.depth; k++) {
        total += a[row * params.depth + k] * b[k * params.columns + i % params.columns];
    }
    y[i] = total;
