{# Block-quantised weights. B has a row of codes for each column of the product. #}
const BITS = {{ attrs.bits }}u;

// Where a weight's code is in B, in units of `codes`. In single codes it could overflow.
fn code_at(column: u32, k: u32, codes: u32) -> u32 {
    return column * ((params.blocks << params.block_bits) / codes) + k / codes;
}

// The zero point and the scale of one weight.
fn coding_of(column: u32, k: u32) -> vec2<f32> {
    let block = {{ "load_g_idx(min(k, params.depth - 1u))" if "g_idx" in has else "k >> params.block_bits" }};
{% if "zero_points" not in has %}
    let zero = f32(1u << (BITS - 1u));
{% elif has.zero_points.dtype == "uint8" %}
    let byte = load_zero_points(column * ((params.blocks * BITS + 7u) / 8u) + block * BITS / 8u);
    let zero = f32(extractBits(byte, block * BITS % 8u, BITS));
{% else %}
    let zero = load_zero_points(column * params.blocks + block).x;
{% endif %}
    return vec2(zero, load_scales(column * params.blocks + block).x);
}

// The zero points and the scales of four weights from k on.
fn codings_of(column: u32, k: u32) -> mat2x4<f32> {
{% if "g_idx" in has %}
    return transpose(mat4x2({% for i in range(4) %}coding_of(column, k + {{ i }}u), {% endfor %}));
{% else %}
    let coding = coding_of(column, k);
    return mat2x4(coding.xxxx, coding.yyyy);
{% endif %}
}

// The four codes from k on, which are in this word, less their zero points.
fn levels_of(word: u32, k: u32, zeros: vec4<f32>) -> vec4<f32> {
    let own = word >> (k * BITS % 32u);
{% if "zero_points" in has and has.zero_points.dtype != "uint8" %}
    return vec4<f32>((vec4(own) >> (vec4(0u, 1u, 2u, 3u) * BITS)) & vec4((1u << BITS) - 1u)) - zeros;
{% else %}
    // Under the right exponent, a code is the units of a float where it lies, and needs no
    // conversion. Known exponents would take an instruction of their own.
    const places = vec4(0u, 1u, 2u, 3u) * BITS % 16u;
    const powers = (vec4(150u) - places) << vec4(23u);
    let codes = vec4(own, own, vec2(own >> (2u * BITS / 16u * 16u))) & (vec4((1u << BITS) - 1u) << places);
    return bitcast<vec4<f32>>(codes | (powers + opaque(0u))) - (bitcast<vec4<f32>>(powers) + zeros);
{% endif %}
}

// Those past the row's end are zero.
fn weights_of(word: u32, k: u32, codings: mat2x4<f32>) -> vec4<f32> {
    let weights = levels_of(word, k, codings[0]) * codings[1];
    return select(vec4(0.0), weights, k + vec4(0u, 1u, 2u, 3u) < vec4(params.depth));
}
