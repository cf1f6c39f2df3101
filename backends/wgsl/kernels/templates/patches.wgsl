// What four neighbouring windows of the image B hold at one channel and tap. The padding, and
// whatever is beyond the last window or channel, is zero.
fn fetch_patches(matrix: u32, channel: u32, window_tap: u32, column: u32) -> B_word {
    let places = vec4(0u, 1u, 2u, 3u);
    var window = {{ "vec4(column)" if in_one_row else "column + places" }};
    var inside = window < vec4(select(0u, params.columns, channel < params.channels));
    var tap = window_tap;
    var at = vec4(0u);
    var pitch = 1u;
{% for axis in range(rank) | reverse %}
    {
        // A place before the start wraps round, and so is past the end.
        let offset = tap{{ " %% params.size%d" % axis if axis }} * params.dilation{{ axis }} - params.before{{ axis }};
        let place = window{{ " %% params.count%d" % axis if axis }} * params.stride{{ axis }} + (offset{{ " + places * params.stride%d" % axis if in_one_row and loop.first }});
        inside &= place < vec4(params.extent{{ axis }});
        at += place * pitch;
        pitch *= params.extent{{ axis }};
{% if axis %}
        tap /= params.size{{ axis }};
        window /= params.count{{ axis }};
{% endif %}
    }
{% endfor %}
    at += (B_at(matrix, 0u) * params.channels + channel) * pitch;
    var word = B_word();
{% for i in range(4) %}
    if inside[{{ i }}] {
        word[{{ i }}] = element_of_B(at[{{ i }}]);
    }
{% endfor %}
    return word;
}
