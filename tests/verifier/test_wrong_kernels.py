"""The verifier can fail. Each wrong kernel stands beside the right one that it differs from."""

import numpy as np
import pytest
from builders import normal
from scipy.special import erf

from opgauge import check


def test_a_fused_float16_gated_add():
    x, y = normal(2, 8, 64, dtype="float16")
    gate = normal(8, 1, dtype="float16", seed=1)
    fused = (x.astype("float32") + y.astype("float32") * gate).astype("float16")
    assert check("GatedAdd", [x, y, gate], x + y * gate).ok
    assert not check("GatedAdd", [x, y, gate], fused).ok


def test_only_strict_rejects_a_fused_float32_gated_add():
    inputs = x, y, gate = normal(8, 64), normal(8, 64, seed=1), normal(8, 1, seed=2)
    fused = (x + y.astype("float64") * gate).astype("float32")
    assert check("GatedAdd", inputs, fused).ok
    assert check("GatedAdd", inputs, x + y * gate, profile="strict").ok
    assert not check("GatedAdd", inputs, fused, profile="strict").ok


def test_tanh_gelu():
    inputs = x, bias = normal(1, 8, 64), normal(64, seed=1)
    value, z = np.split(x + bias, 2, -1)
    right = value * z / 2 * (1 + erf(z * 0.5**0.5))
    wrong = value * z / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (z + 0.044715 * z**3)))
    assert check("BiasSplitGelu", inputs, right).ok
    assert not check("BiasSplitGelu", inputs, wrong).ok


@pytest.mark.parametrize("op", ["LayerNormalization", "MeanVarianceNormalization"])
def test_one_pass_variance(op):
    x = normal(8, 1024) + 1000
    inputs, attrs = ([x, np.float32(1)], {}) if op[0] == "L" else ([x], {"axes": [1]})
    mean = x.mean(-1, keepdims=True)
    one_pass = (x * x).mean(-1, keepdims=True) - mean * mean
    assert check(op, inputs, (x - mean) / x.std(-1, keepdims=True), attrs).ok
    assert not check(op, inputs, (x - mean) / np.sqrt(one_pass), attrs).ok


def test_an_n_minus_one_divisor_at_width_4096():
    inputs = x, scale = normal(8, 4096), normal(4096, seed=1)

    def kernel(ddof):
        variance = x.var(-1, keepdims=True, ddof=ddof)
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(variance + 1e-5) * scale

    assert check("LayerNormalization", inputs, kernel(0)).ok
    [output] = check("LayerNormalization", inputs, kernel(1)).outputs
    assert output.failed == ["derived"]
    assert not output.worst_case_rejects
    assert check("LayerNormalization", inputs, kernel(1), profile="worst-case").ok


def test_both_float16_layer_norm_schemes_pass():
    inputs = x, scale, bias = tuple(normal(3, 64, 96, dtype="float16"))
    wide = x.astype("float32")
    unit = (wide - wide.mean(-1, keepdims=True)) / np.sqrt(wide.var(-1, keepdims=True) + 1e-5)
    staged, once = unit.astype("float16") * scale + bias, (unit * scale + bias).astype("float16")
    assert np.mean(staged != once) > 0.2
    for profile in ("portable", "strict"):
        assert check("LayerNormalization", inputs, staged, profile=profile).ok
        assert check("LayerNormalization", inputs, once, profile=profile).ok


def test_only_portable_admits_flushing_to_zero():
    x = np.float16([0, *range(1, 8)])
    inputs = x, np.float16([2**-10, *[0] * 7]), np.float16([2**-10])
    profiles = ("portable", "platform", "strict")
    statuses = [check("GatedAdd", inputs, x, profile=name).status for name in profiles]
    assert statuses == ["pass", "fail", "fail"]
