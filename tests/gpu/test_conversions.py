"""A shader is held to what its adapter does, in the ways that it converts."""

import numpy as np
import pytest
from builders import literal, make_case, normal

from opgauge.backends.interface import BackendSpec
from opgauge.judge.judge import Rules
from opgauge.reference.numerics.profiles import profile_named
from opgauge.run import session
from opgauge.run.runner import Settings, run_case

LAUNCH = """
op = "{op}"
[[pass]]
shader = "kernel.wgsl"
bindings = ["X", "Y"]
dispatch = ["numel(shapes.X) // 2"]
"""
SHADER = """
@group(0) @binding(0) var<storage, read> x: array<{pair}>;
@group(0) @binding(1) var<storage, read_write> y: array<{pair}>;
@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) id: vec3<u32>) {{
    let pair = x[id.x];
    y[id.x] = {result};
}}
"""
SIGMOID = "1 / (1 + exp(-unpack2x16float(pair)))"
TANH = "tanh(unpack2x16float(pair))"
TRUNCATED = f"bitcast<vec2<f32>>(bitcast<vec2<u32>>({TANH}) & vec2(0xffffe000u))"


@pytest.fixture
def statuses(tmp_path):
    def run(backend, adapter, op, values, pair, result, *choices):
        head = "enable f16;" if "f16>" in pair else ""
        (tmp_path / "kernel.wgsl").write_text(head + SHADER.format(pair=pair, result=result))
        (launch := tmp_path / "launch.toml").write_text(LAUNCH.format(op=op))
        case = make_case(op, {"X": literal(values.astype("float16"), "float16")})
        with session.started([BackendSpec(backend, adapter, launch)]) as ([worker], _):
            rules = (Rules(profile_named(*choice)) for choice in choices)
            return [run_case(case, worker, Settings(each)).status for each in rules]

    return run


def test_a_shader_that_truncates_by_itself_fails(statuses, adapter):
    shader = "u32", f"pack2x16float({TRUNCATED})"
    found = statuses("wgpu", adapter, "Tanh", normal(64), *shader, ["platform"], ["portable"])
    assert found == ["fail", "pass"]


def test_the_browser_may_truncate_and_flush_in_quantize(statuses, browser):
    """SwiftShader does both."""
    values = np.append(normal(254), [-11, -12])
    shader = "u32", f"pack2x16float(quantizeToF16({SIGMOID}))"
    assert statuses(browser, None, "Sigmoid", values, *shader, ["platform"]) == ["pass"]


def test_tanh_in_float16_needs_that_table(statuses, wgpu):
    values, half = normal(128) * np.tile([1, 0.01], 64), ["platform", "float16"]
    right = statuses(wgpu, None, "Tanh", values, "vec2<f16>", "tanh(pair)", half)
    if right == ["inapplicable"]:
        pytest.skip("the adapter has no shader-f16")
    wrong = statuses(wgpu, None, "Tanh", values, "vec2<f16>", "tanh(pair * 0.97h)", half)
    assert right + wrong == ["pass", "fail"]
