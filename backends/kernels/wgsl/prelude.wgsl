{# What every kernel starts with: its uniforms, its tensors and its place in the grid. #}
{% macro vector(n, scalar) %}{{ scalar if n == 1 else "vec%d<%s>" % (n, scalar) }}{% endmacro %}
{% set native_half = half and "shader-f16" in features %}
{% if native_half %}
enable f16;
{% endif %}

const WORKGROUP_SIZE = {{ workgroup_size }}u;

// Kernels move {{ width }} element(s) at a time, and always compute in f32.
const WIDTH = {{ width }}u;
alias Word = {{ vector(width, "f32") }};
alias WordBits = {{ vector(width, "u32") }};

struct Params {
{% for name, value in uniforms.items() %}
    {{ name }}: {{ "f32" if value is float else "u32" }},
{% endfor %}
}
@group(0) @binding(0) var<uniform> params: Params;

// A grid is at most 65,535 wide, so larger ones are folded into rows.
fn flat_workgroup(id: vec3<u32>, grid: vec3<u32>) -> u32 {
    return id.y * grid.x + id.x;
}

// Rounds to the tensors' type, to nearest even.
fn round_to_t(x: Word) -> Word {
{% if half %}
    // NVIDIA folds f32(f16(x)) to x, and WGSL leaves the direction open, so round the bits.
    let sign = bitcast<WordBits>(x) & WordBits(0x80000000u);
    let size = bitcast<WordBits>(x) ^ sign;
    let odd = (size >> WordBits(13u)) & WordBits(1u);
    var rounded = (size + odd + 0xfffu) & WordBits(0xffffe000u);
    let subnormal = bitcast<WordBits>(round(abs(x) * 0x1p24f) * 0x1p-24f);
    rounded = select(rounded, subnormal, size < WordBits(0x38800000u));
    let infinity_or_nan = max(size, WordBits(0x7f800000u));
    rounded = select(rounded, infinity_or_nan, size >= WordBits(0x477ff000u));
    return bitcast<Word>(rounded | sign);
{% else %}
    return x;
{% endif %}
}

{% for tensor in tensors %}
{% include "tensor.wgsl" %}

{% endfor %}
