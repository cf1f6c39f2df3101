{# One tensor: its binding, NAME_at(group, word), and load_NAME or store_NAME. #}
{% set name, n = tensor.name, tensor.width %}
{% set buffer = name ~ "_buffer" if name in ("min", "max") else name %}
{% set packed = tensor.half and not native_half %}
{% if "float" not in tensor.dtype %}
{% set stored = vector(n, "u32") if tensor.dtype == "bits" else "u32" %}
{% elif not packed %}
{% set stored = vector(n, "f16" if tensor.half else "f32") %}
{% elif n == 1 and tensor.output %}
{% set stored = "atomic<u32>" %}
{% else %}
{% set stored = "vec2<u32>" if n == 4 else "u32" %}
{% endif %}
@group(0) @binding({{ tensors.index(tensor) + 1 }})
var<storage, {{ "read_write" if tensor.output else "read" }}> {{ buffer }}: array<{{ stored }}>;

fn {{ name }}_at(group: u32, word: u32) -> u32 {
    return {{ tensor.position }};
}

{% if tensor.dtype == "bits" %}
{% elif tensor.output %}
fn store_{{ name }}(at: u32, value: {{ vector(n, "f32") }}) {
{% if not tensor.half %}
    {{ buffer }}[at] = value;
{% elif not packed %}
    {{ buffer }}[at] = {{ stored }}(value);
{% elif n == 4 %}
    let rounded = round_to_half(value);
    {{ buffer }}[at] = vec2(pack_halves(rounded.xy), pack_halves(rounded.zw));
{% elif n == 2 %}
    {{ buffer }}[at] = pack_halves(round_to_half(value));
{% else %}
    // Another invocation may be writing the other half of this u32.
    let shift = 16u * (at & 1u);
    atomicAnd(&{{ buffer }}[at / 2u], ~(0xffffu << shift));
    atomicOr(&{{ buffer }}[at / 2u], pack_halves(vec2(round_to_half(Word(value)){{ ".x" if width > 1 }}, 0.0)) << shift);
{% endif %}
}
{% elif "float" not in tensor.dtype %}
fn load_{{ name }}(at: u32) -> u32 {
{% if tensor.dtype in ("uint8", "bool") %}
    return ({{ buffer }}[at / 4u] >> (8u * (at % 4u))) & 0xffu;
{% else %}
    return {{ buffer }}[at{{ " * 2u" if tensor.dtype == "int64" }}];
{% endif %}
}
{% else %}
{% if n == 4 %}
alias {{ name }}_word = {{ stored }};

fn widened_{{ name }}(word: {{ name }}_word) -> Word {
    return {{ "vec4(unpack2x16float(word.x), unpack2x16float(word.y))" if packed else "Word(word)" }};
}

{% endif %}
fn load_{{ name }}(at: u32) -> Word {
{% if n == 4 %}
    return widened_{{ name }}({{ buffer }}[at]);
{% elif not packed %}
    return Word({{ vector(n, "f32") }}({{ buffer }}[at]));
{% elif n == 2 %}
    return unpack2x16float({{ buffer }}[at]);
{% else %}
    return Word(unpack2x16float({{ buffer }}[at / 2u] >> (16u * (at & 1u))).x);
{% endif %}
}
{% endif %}
