import struct

import pytest

from opgauge.backends.wgsl.launch.reflection import Module
from opgauge.backends.wgsl.launch.uniforms import pack
from opgauge.spec.errors import InvalidInput

MODULE = Module("""
const RANK = 8u;
const N = RANK / u32(4);
alias Index = i32;
struct Inner { a: vec2<f32>, b: f16 }
struct Mixed {
    first: u32,
    triple: vec3f,
    tucked: Index,
    inner: Inner,
    @align(64) @size(8) late: f32,
    list: array<vec4<u32>, N>,
    matrix: mat2x3<f32>,
    _pad: u32,
}
struct Two { count: u32, width: u32 }
fn main() { const N = 1; _ = two.count + two.width; }
""")


def test_wgsl_layout_rules():
    table = {
        "matrix": [[1, 2, 3], [4, 5, 6]],
        "list": [7, 8, 9, 10, 11],
        "late": 2,
        "inner": {"a": [1, 2], "b": 0.5},
        "tucked": -3,
        "triple": [4, 5, 6],
        "first": True,
    }
    layout = "<I12x 3fi 2fe22x f12x 8I 3f4x3f4x 48x"
    values = (1, 4, 5, 6, -3, 1, 2, 0.5, 2, 7, 8, 9, 10, 11, 0, 0, 0, 1, 2, 3, 4, 5, 6)
    assert pack(table, "Mixed", MODULE, inline=False) == struct.pack(layout, *values)


def test_only_an_inline_table_may_go_by_position():
    wanted = struct.pack("<2I8x", 1, 2)
    assert pack({"n": 1, "w": 2}, "Two", MODULE, inline=True) == wanted
    assert pack({"width": 2, "count": 1}, "Two", MODULE, inline=True) == wanted
    with pytest.raises(InvalidInput, match="'width' has no value; is 'widht' meant"):
        pack({"count": 1, "widht": 2}, "Two", MODULE, inline=False)


@pytest.mark.parametrize("value", [-1, 0.5, 2**32, [1], "text"])
def test_a_value_must_fit_its_field(value):
    with pytest.raises(InvalidInput, match=r"count: .* does not fit in u32"):
        pack({"count": value, "width": 1}, "Two", MODULE, inline=False)
