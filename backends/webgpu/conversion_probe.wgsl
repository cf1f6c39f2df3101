// Takes numbers to float16 and back, in one of the ways that a shader has.
{% if way == "f16" %}
enable f16;
{% endif %}
alias Halves = {{ "vec2<f16>" if way == "f16" else "u32" }};

struct Trial {
    x: vec2<f32>,
    quantized: vec2<f32>,
    widened: vec2<f32>,
    a: Halves,
    b: Halves,
    narrowed: Halves,
    sum: Halves,
    product: Halves,
}
@group(0) @binding(0) var<storage, read_write> trials: array<Trial>;

@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) id: vec3<u32>) {
    var t = trials[id.x];
    // Scalars and vectors may be given different instructions, so they take turns.
    let as_vector = id.x % 2u == 0u;
{% if way == "f16" %}
    if as_vector {
        t.narrowed = vec2<f16>(t.x);
        t.widened = vec2<f32>(t.a);
        t.sum = t.a + t.b;
        t.product = t.a * t.b;
    } else {
        t.narrowed = vec2(f16(t.x.x), f16(t.x.y));
        t.widened = vec2(f32(t.a.x), f32(t.a.y));
        t.sum = vec2(t.a.x + t.b.x, t.a.y + t.b.y);
        t.product = vec2(t.a.x * t.b.x, t.a.y * t.b.y);
    }
{% elif way == "quantizeToF16" %}
    t.quantized = select(vec2(quantizeToF16(t.x.x), quantizeToF16(t.x.y)), quantizeToF16(t.x), as_vector);
{% elif way == "pack2x16float" %}
    t.narrowed = pack2x16float(t.x);
{% else %}
    t.widened = unpack2x16float(t.a);
{% endif %}
    trials[id.x] = t;
}
