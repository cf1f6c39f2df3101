"""Each choice of precision admits the kernels that it is for, and still rejects wrong ones."""

import json
import math

import numpy as np
import pytest
from builders import make_case, normal, run_function, tensor
from ml_dtypes import bfloat16
from safetensors.numpy import save_file

from opgauge import check
from opgauge.backends.interface import BackendSpec
from opgauge.cases.export import export_case
from opgauge.cases.selection import Selection
from opgauge.fixtures import BUNDLED
from opgauge.judge.judge import Rules
from opgauge.reference.numerics.profiles import PORTABLE, profile_named
from opgauge.reports.causes import group_failures
from opgauge.reports.text import explanation
from opgauge.run import session
from opgauge.run.replay import replay_command
from opgauge.run.runner import Settings, run_case
from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import FORMATS

erf = np.vectorize(math.erf, otypes=[float])


def truncated(x, bits):
    """float32 numbers with only `bits` bits left after the point."""
    return (x.view(np.uint32) >> (23 - bits) << (23 - bits)).view(np.float32)


def softmax(x, axis=-1):
    weights = np.exp(x.astype("float32") - x.max(axis, keepdims=True).astype("float32"))
    return weights / weights.sum(axis, keepdims=True)


def truncating_softmax(x, axis=-1):
    return truncated(softmax(x, axis), 7).astype(bfloat16)


def tanh_approx(x):
    """As wrong as NVIDIA allows tanh.approx.f32 to be."""
    return (np.tanh(x.astype(float)) * (1 + 2**-11 * np.sin(40 * x))).clip(-1, 1).astype("float32")


def tf32_product(a, b):
    return truncated(a, 10) @ truncated(b, 10)


def tf32x3_product(a, b):
    """On tensor cores, which add eight terms at a time and truncate the sum."""
    (a, small_a), (b, small_b) = ((truncated(x, 10), x - truncated(x, 10)) for x in (a, b))
    total = np.zeros((len(a), b.shape[1]))
    for left, right in (truncated(small_a, 10), b), (a, truncated(small_b, 10)), (a, b):
        for k in range(0, len(b), 8):
            total += left[:, k : k + 8].astype(float) @ right[k : k + 8]
            total = (total.view(np.uint64) >> 29 << 29).view(float)
    return total.astype("float32")


def textbook_gelu(x):
    half = x.dtype.type
    return half(0.5) * x * (half(1) + erf((x * half(0.5**0.5)).astype(float)).astype(half))


def test_a_truncating_store_is_right_only_under_portable():
    x = normal(8, 300, dtype=bfloat16)
    assert check("Softmax", x, softmax(x).astype(bfloat16))
    assert check("Softmax", x, truncating_softmax(x)).status == "fail"
    assert check("Softmax", x, truncating_softmax(x), profile="portable")


def test_float16_subnormals_are_kept_by_default():
    x = np.random.default_rng(0).random((4, 32000)).astype("float16")
    assert check("Softmax", x, softmax(x).astype("float16"))
    assert check("Softmax", x, np.zeros_like(x)).status == "fail"


def test_float32_and_bfloat16_subnormals_may_still_be_flushed():
    for dtype in ("float32", bfloat16):
        x, y, gate = np.array([[1, 0], [1, 1e-39], [1, 1]], dtype)
        flushed = np.array([2, 0], dtype)
        assert check("GatedAdd", [x, y, gate[:1]], flushed).status != "fail"
        assert check("GatedAdd", [x, y, gate[:1]], flushed, profile="strict").status == "fail"


def test_a_python_kernel_is_held_to_nearest_and_stored_results_are_not(tmp_path):
    case = make_case("Softmax", {"X": tensor((8, 300), "bfloat16")})
    on_host = run_function(case, truncating_softmax)
    assert (on_host.status, on_host.conversions) == ("fail", "to nearest, keeping subnormals")

    export_case(case, path := tmp_path / case.op_id / "case.safetensors", Rules(PORTABLE))
    save_file({"Y": truncating_softmax(case.make_inputs()["X"])}, path)
    with session.started([BackendSpec("outputs", outputs=tmp_path)]) as ([worker], _):
        stored = run_case(case, worker, Settings())
    assert stored.status == "pass"
    assert stored.conversions == "to either neighbour, maybe flushing subnormals"


@pytest.mark.parametrize("depth", [8, 64, 2048])
@pytest.mark.parametrize("offset", [0, 3])
def test_tensor_core_products(depth, offset):
    inputs = a, b = normal(16, depth) + offset, normal(depth, 24, seed=1) + offset
    assert not check("MatMul", inputs, tf32_product(a, b))
    assert check("MatMul", inputs, tf32_product(a, b), accumulate="tf32")
    assert check("MatMul", inputs, tf32x3_product(a, b), accumulate="tf32x3")
    assert not check("MatMul", inputs, tf32_product(a, b), accumulate="tf32x3")
    assert not check("MatMul", inputs, truncated(a, 7) @ truncated(b, 7), accumulate="tf32")


def test_tf32_widens_nothing_but_products_of_numbers_that_it_cannot_hold():
    x = normal(4, 64)
    assert not check("Softmax", x, softmax(truncated(x, 10)), accumulate="tf32")
    a, b = truncated(x, 10), truncated(normal(64, 8, seed=1), 10)
    assert not check("MatMul", [a, b], (a @ b) * np.float32(1.0005), accumulate="tf32")


@pytest.mark.parametrize("accumulate", ["float32", "tf32"])
def test_fast_math_admits_the_approximate_tanh(accumulate):
    x, fast = 2 * normal(8, 100), {"profile": "fast-math", "accumulate": accumulate}
    gelu = 0.5 * x * (1 + tanh_approx(np.float32(0.7978845608) * (x + 0.044715 * x**3)))
    approximations = {"Tanh": tanh_approx(x), "Sigmoid": 0.5 + 0.5 * tanh_approx(x / 2)}
    for op, got in (approximations | {"FastGelu": gelu}).items():
        assert not check(op, x, got, accumulate=accumulate)
        assert check(op, x, got, **fast)
        assert not check(op, x, got * np.float32(0.997), **fast)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_functions_in_half_precision(dtype):
    x = (normal(8, 200) * np.float32([[1.5], [30 * FORMATS[dtype].ulp]] * 4)).astype(dtype)
    half, rising, falling = x.dtype.type, np.exp(x), np.exp(-x)
    kernels = {
        "Gelu": textbook_gelu(x),
        "Tanh": (rising - falling) / (rising + falling),
        "Sigmoid": half(0.5) + half(0.5) * np.tanh(half(0.5) * x),
    }
    for op, got in kernels.items():
        assert check(op, x, got, accumulate=dtype), op
        assert not check(op, x, got * half(0.85), accumulate=dtype), op
    assert not check("Tanh", x, kernels["Tanh"])


def test_a_sum_held_in_bfloat16_needs_bfloat16():
    x = (normal(64, 24) + 1).astype(bfloat16)
    held = np.cumsum(x, 1, bfloat16)[:, -1:]
    statuses = [
        check("ReduceSum", x, held, {"axes": [1]}, accumulate=name).status
        for name in ("float32", "bfloat16")
    ]
    assert statuses == ["fail", "pass"]


@pytest.mark.parametrize("spread", [0.0, 0.1, 1.0])
@pytest.mark.parametrize(
    ("held_in", "width"), [("bfloat16", 512), ("bfloat16", 4096), ("float16", 4096)]
)
@pytest.mark.parametrize("op", ["Softmax", "LpNormalization", "RMSNormalization"])
def test_a_sum_that_loses_most_of_its_terms_still_limits_a_quotient(op, held_in, width, spread):
    x = (1 + spread * normal(8, width)).astype(held_in).astype("float32")
    terms = np.exp(x - x.max(-1, keepdims=True)) if op == "Softmax" else x * x
    stalled = np.cumsum(terms.astype(held_in), -1, held_in)[:, -1:].astype("float32")
    inputs = [x, np.ones(width, "float32")] if op == "RMSNormalization" else [x]
    for total in stalled, terms.sum(-1, keepdims=True):
        mean = total / width if op == "RMSNormalization" else total
        y = terms / total if op == "Softmax" else x / np.sqrt(mean)
        assert check(op, inputs, y, accumulate=held_in).status != "fail"
    y[3, column := int(np.argmax(y[3]))] *= 50
    [result] = check(op, inputs, y, accumulate=held_in).outputs
    assert (result.status, result.mismatches, result.worst.index) == ("fail", 1, [3, column])


def test_a_float16_rounding_survives_a_bfloat16_store():
    """Their grids do not nest, so the store does not absorb it."""
    x, y, gate = np.array([[1, 0], [1, 3e-8], [1, 1]], bfloat16)
    got = (x.astype("float16") + y.astype("float16")).astype(bfloat16)
    assert check("GatedAdd", [x, y, gate[:1]], got, accumulate="float16").status != "fail"


def test_an_unknown_choice_is_refused_with_the_near_one():
    with pytest.raises(InvalidInput, match="tf32"):
        check("Tanh", normal(2), normal(2), accumulate="tf23")


def test_a_replay_keeps_the_choices():
    case = make_case("Tanh", {"X": tensor([2])})
    settings = Settings(Rules(profile_named("fast-math", "tf32")))
    command = replay_command(case, BackendSpec("numpy"), settings)
    assert command.endswith("--profile fast-math --accumulate tf32")
    assert "--profile" not in replay_command(case, BackendSpec("numpy"), Settings())


def test_our_own_fixtures_are_no_stricter_than_their_ops():
    """The other four files are another project's data, with its tolerances."""
    theirs = ("GatedRMSNorm", "GatedAdd", "BiasSplitGelu", "MeanVarianceNormalization")
    for path in BUNDLED.glob("*/test.json"):
        cases = [] if path.parent.name.endswith(theirs) else json.loads(path.read_bytes())["cases"]
        for output in (each for case in cases for each in case.get("outputs", {}).values()):
            assert output.keys() & {"tolerance", "relTolerance"} <= {*output.get("regenerated", ())}


def test_the_pinned_epsilon_admits_a_folded_mean_and_still_catches_its_bug():
    def layer_norm(reciprocal):
        def kernel(x, scale, *, epsilon):
            mean, rstd = x.mean(-1, keepdims=True), reciprocal(x.var(-1, keepdims=True), epsilon)
            return (x * rstd - mean * rstd) * scale

        return kernel

    [case] = Selection((), "LayerNormalization", "epsilon_inside", suites=["fixtures"]).load().cases
    assert run_function(case, layer_norm(lambda v, e: 1 / np.sqrt(v + e))).status == "pass"
    assert run_function(case, layer_norm(lambda v, e: 1 / (np.sqrt(v) + e))).status == "fail"


def excuse(*args, **choices):
    [output] = check(*args, **choices).outputs
    assert output.failed
    return output.passes_with


def test_a_failure_names_the_narrowest_choice_that_passes():
    x, (a, b) = normal(8, 300), (normal(16, 64), normal(64, 24, seed=1))
    brain, half = x.astype(bfloat16), x.astype("float16")
    assert excuse("Softmax", brain, truncating_softmax(brain)) == {"profile": "portable"}
    assert excuse("Tanh", x, tanh_approx(x)) == {"profile": "fast-math"}
    assert excuse("MatMul", [a, b], tf32_product(a, b)) == {"accumulate": "tf32"}
    assert excuse("MatMul", [a, b], tf32_product(a, b), accumulate="tf32x3") == {
        "accumulate": "tf32"
    }
    assert excuse("Tanh", half, np.sinh(half) / np.cosh(half)) == {"accumulate": "float16"}
    tanh = 2 / (1 + np.exp(-2 * x)) - 1
    assert excuse("Tanh", x, tanh, profile="strict") == {"profile": "platform"}


def test_a_matched_bug_gets_an_excuse_only_if_it_may_be_a_choice_of_precision():
    x = normal(8, 300)
    gelu = 0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x**3)))
    assert check("Gelu", x, gelu, accumulate="float16").ok
    mistaken = str(check("Gelu", x, gelu))
    assert "matches tanh GELU" in mistaken and "precision" not in mistaken
    brain = x.astype(bfloat16)
    truncated = str(check("Softmax", brain, truncating_softmax(brain)))
    assert "matches a truncating store" in truncated and 'with profile="portable"' in truncated


def test_a_failure_names_the_limit_that_it_is_outside():
    x = normal(4, 4096)
    exact = x.sum(1, keepdims=True, dtype=float)
    bound = 4095 * 2.0**-24 * np.abs(x).sum(1, keepdims=True)
    for share, limit in ((0.5, "the noise test's limit for one element"), (2, "the derived bound")):
        verdict = check("ReduceSum", x, (exact + share * bound).astype("float32"), {"axes": [1]})
        assert verdict.reason.endswith(f"4 of 4 elements mismatch, outside {limit}")


def test_it_is_spelt_as_the_user_would_type_it():
    case = make_case("MatMul", {"A": tensor((16, 64)), "B": tensor((64, 24))})
    result = run_function(case, tf32_product)
    assert "passes with --accumulate tf32;" in "\n".join(explanation(result))
    inputs = case.make_inputs()
    verdict = check("MatMul", inputs, tf32_product(*inputs.values()))
    assert 'passes with accumulate="tf32";' in str(verdict)


def test_failures_are_grouped_by_their_excuse_only_if_all_have_one():
    case = make_case("Tanh", {"X": tensor((8, 64))})
    approximate, wrong = (
        run_function(case, kernel) for kernel in (tanh_approx, lambda x: np.arctan(x))
    )
    [alone], [together] = group_failures([approximate]), group_failures([approximate, wrong])
    assert alone.cause == "Tanh would pass with --profile fast-math"
    assert together.cause == "Tanh gives wrong values that match no known bug"


def test_without_an_excuse_it_says_what_was_tried():
    x = normal(8, 300)
    assert "none of these explains it: fast-math, float16, bfloat16" in str(check("Tanh", x, x))
    half = x.astype("float16")
    [output] = check("Softmax", half, half).outputs
    assert (output.passes_with, output.tried) == ({}, ["portable", "float16", "worst-case"])


def test_a_choice_that_decides_nothing_is_no_excuse():
    inputs = normal(4, 4096, dtype=bfloat16), normal(4096, 4, dtype=bfloat16, seed=1)
    zeros = np.zeros((4, 4), bfloat16)
    assert check("MatMul", inputs, zeros, accumulate="bfloat16").status == "inapplicable"
    assert not excuse("MatMul", inputs, zeros)


def test_an_excuse_holds_for_every_tile():
    x = normal(1000, 300)
    got = tanh_approx(x)
    assert excuse("Tanh", x, got) == {"profile": "fast-math"}
    got[-1] = 0
    assert not excuse("Tanh", x, got)
