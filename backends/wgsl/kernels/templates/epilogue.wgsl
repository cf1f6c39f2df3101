{# Where a product's sums go: to Y, or first to `partials` if its terms are split. #}
{% if "Y" in has %}
// Stores four neighbours in a row of the product, if they lie within it.
fn finish(matrix: u32, row: u32, column: u32, sum: vec4<f32>) {
    if row >= params.rows {
        return;
    }
    var quad = {{ "params.alpha * " if "alpha" in uniforms }}sum;
{% if "C" in has %}
    // C is broadcast along an axis whose stride is 0.
    let start = C_at(matrix, 0u) + row * params.C_row_stride;
    let at = start + min(column + vec4(0u, 1u, 2u, 3u), vec4(params.columns - 1u)) * params.C_column_stride;
    quad += {{ "params.beta * " if "beta" in uniforms }}vec4(load_C(at.x).x, load_C(at.y).x, load_C(at.z).x, load_C(at.w).x);
{% endif %}
    store_quad_of_Y((matrix * params.rows + row) * params.columns, column, params.columns, quad);
}
{% else %}
fn keep(split: u32, matrix: u32, row: u32, column: u32, sum: vec4<f32>) {
    if row < params.rows && column < params.columns {
        store_partials(split * params.quads + (matrix * params.rows + row) * params.row_quads + column / 4u, sum);
    }
}
{% endif %}
