{# Where attention's results go: to Y, or first to `partials` if the keys are split. #}
// A quad of a row's weighted values, where the weights are exp(score - largest) and add up to `total`.
struct Partial {
    weighted: vec4<f32>,
    largest: f32,
    total: f32,
}

fn merged(a: Partial, b: Partial) -> Partial {
    let largest = max(a.largest, b.largest);
    let kept = exp(vec2(a.largest, b.largest) - largest);
    return Partial(a.weighted * kept.x + b.weighted * kept.y, largest, a.total * kept.x + b.total * kept.y);
}
{% if "partials" in has %}

// A chunk leaves its largest score and its total weight in one quad, and then its weighted values.
fn partials_at_chunk(batch: u32, head: u32, token: u32, chunk: u32) -> u32 {
    let row = (batch * params.groups * params.sharing + head) * params.queries + token;
    return (row * params.chunks + chunk) * (1u + (params.columns + 3u) / 4u);
}
{% endif %}
{% if "Y" in has %}

fn conclude(batch: u32, head: u32, token: u32, column: u32, found: Partial) {
    // A sink is one more score, whose value is zero.
    let sink = {{ "load_head_sink(head).x" if "head_sink" in has else "select(minus_infinity(), 0.0, params.zero_sink == 1u)" }};
    let shift = max(found.largest, sink);
    let kept = exp(found.largest - shift);
    let whole = found.total * kept + exp(sink - shift);
    let quad = select(found.weighted * (kept / whole), vec4(0.0), whole == 0.0);
    store_quad_of_Y(Y_row(batch, head, token), column, params.columns, quad);
}
{% endif %}
