"""The noise test rejects what the bound is too wide for, and admits eager code in T."""

import math

import numpy as np
import pytest
from builders import normal
from scipy.special import erfc

from opgauge import check, expect
from opgauge.backends.python.arrays import ArrayKind
from opgauge.cases.sketch import Sketch
from opgauge.define import Dims, Signature, Tensor, define
from opgauge.define import vocabulary as v
from opgauge.judge.diagnosis import diagnosed
from opgauge.judge.judge import Judge
from opgauge.planted.simulation import Simulation
from opgauge.reference.ops.registry import find
from opgauge.spec.formats import FORMATS

pytestmark = pytest.mark.usefixtures("own_ops")
in_half = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])


def op_of(formula, *shapes):
    *inputs, output = (Tensor(f"t{n}", Dims(shape)) for n, shape in enumerate(shapes))
    define(Signature("test.Mine", inputs=tuple(inputs), outputs=(output,)))(formula)
    return "test.Mine"


def randn(torch, dtype, *shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(getattr(torch, dtype)) for shape in shapes]


def passes_and_a_gain_fails(op, inputs, y, gain=1.02):
    return [check(op, inputs, each).status for each in (y, y * gain)] == ["pass", "fail"]


@in_half
def test_activations_written_step_by_step_in_t_pass(torch, dtype):
    x, bias = randn(torch, dtype, (1, 32, 512), 512)
    x, gelu = 3 * x, torch.nn.functional.gelu
    h, g = (x + bias).chunk(2, -1)
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    assert passes_and_a_gain_fails("QuickGelu", [x], x * torch.sigmoid(1.702 * x))
    assert passes_and_a_gain_fails("BiasSplitGelu", [x, bias], h * gelu(g))
    assert passes_and_a_gain_fails("Gelu", [x], 0.5 * x * (1 + torch.erf(x / math.sqrt(2))))
    assert passes_and_a_gain_fails("FastGelu", [x], 0.5 * x * (1 + torch.tanh(inner)))
    assert passes_and_a_gain_fails("Sigmoid", [x / 2], 1 / (1 + torch.exp(-x / 2)))
    assert not check("Gelu", [x], gelu(x, approximate="tanh")).ok
    assert not check("FastGelu", [x], gelu(x)).ok


def test_numpy_in_float16_passes_though_it_rounds_the_constants_too():
    x = normal(16, 2048, dtype="float16") - np.float16(2)
    assert passes_and_a_gain_fails("QuickGelu", [x], x / (1 + np.exp(-1.702 * x)))
    fused = 0.5 * x.astype("float32") * erfc(x.astype("float32") * np.float16(-(0.5**0.5)))
    assert passes_and_a_gain_fails("Gelu", [x], fused.astype("float16"))


def test_eager_code_passes_beside_values_that_magnify_a_functions_allowance(torch):
    [x] = randn(torch, "bfloat16", (72, 64))
    x[:, :40] = torch.finfo(x.dtype).min
    assert check("QuickGelu", [x], x * torch.sigmoid(1.702 * x)).ok


@in_half
def test_llamas_mlp_and_eager_attention_pass(torch, dtype):
    x, gate, up, down = randn(torch, dtype, (32, 128), (128, 256), (128, 256), (256, 128))
    op = op_of(lambda x, g, u, d: (v.silu(x @ g) * (x @ u)) @ d, "M K", "K N", "K N", "N K", "M K")
    inputs = [x / 8, gate, up, down]
    y = (torch.nn.functional.silu(x / 8 @ gate) * (x / 8 @ up)) @ down
    assert passes_and_a_gain_fails(op, inputs, y)

    q, k, values = randn(torch, dtype, *[(96, 48)] * 3)
    signature = Signature(
        "test.Attention",
        inputs=tuple(Tensor(name, Dims("S D")) for name in "QKV"),
        outputs=(Tensor("Y", Dims("S D")),),
    )
    define(signature)(lambda q, k, values: v.softmax(q @ k.mT * 48**-0.5) @ values)
    y = (q @ k.mT * 48**-0.5).softmax(-1, dtype=torch.float32).to(q.dtype) @ values
    assert passes_and_a_gain_fails("test.Attention", [q, k, values], y)


def softmax_gradient(x, _, dy):
    y = v.softmax(x)
    return y * (dy - v.sum(dy * y, -1))


def swiglu_gradient(x, b, dy):
    return dy * b * v.sigmoid(x) * (1 + x * (1 - v.sigmoid(x)))


def layer_norm_gradient(x, b, dy):
    inverse = v.rsqrt(v.variance(x, -1) + 1e-5)
    normalized, scaled = (x - v.mean(x, -1)) * inverse, dy * b
    return inverse * (scaled - v.mean(scaled, -1) - normalized * v.mean(scaled * normalized, -1))


@in_half
@pytest.mark.parametrize("formula", [softmax_gradient, swiglu_gradient, layer_norm_gradient])
def test_autograd_passes_against_the_textbook_gradient(torch, formula, dtype):
    x, b, dy = randn(torch, dtype, *[(32, 512)] * 3)
    forward = {
        softmax_gradient: lambda x: x.softmax(-1),
        swiglu_gradient: lambda x: torch.nn.functional.silu(x) * b,
        # On the CPU, the statistics stay in float32 only beside a float32 weight.
        layer_norm_gradient: lambda x: torch.layer_norm(x, (512,), torch.ones(512)) * b,
    }[formula]
    [dx] = torch.autograd.grad(forward(x.requires_grad_()), x, dy)
    assert passes_and_a_gain_fails(op_of(formula, *["R C"] * 4), [x, b, dy], dx)


@in_half
def test_a_statistic_may_not_be_held_in_t(dtype):
    x, scale = normal(64, 4096, dtype=dtype), normal(4096, dtype=dtype, seed=1)
    wide = x.astype("float32")
    inverse = 1 / np.sqrt(np.square(wide).mean(-1, keepdims=True) + np.float32(1e-5))
    right, wrong = (
        (wide * each * scale).astype(dtype) for each in (inverse, inverse.astype(dtype))
    )
    assert [check("RMSNormalization", [x, scale], y).ok for y in (right, wrong)] == [True, False]


@in_half
@pytest.mark.parametrize("unit", [False, True])
def test_a_divisor_of_n_minus_1_fails_at_width_4096(dtype, unit):
    x = normal(64, 4096, dtype=dtype)
    scale = np.ones(4096, dtype) if unit else normal(4096, dtype=dtype, seed=1)
    wide = x.astype("float32")
    centred = wide - wide.mean(-1, keepdims=True)
    right, wrong = (
        (centred / np.sqrt(wide.var(-1, ddof=lost, keepdims=True) + 1e-5) * scale).astype(dtype)
        for lost in (0, 1)
    )
    assert check("LayerNormalization", [x, scale], right).ok
    assert check("LayerNormalization", [x, scale], wrong).outputs[0].failed == ["bias"]


def test_errors_that_the_bound_admits_after_a_long_sum_fail():
    random = np.random.default_rng(0)
    x, w = random.random((256, 4096), "float32"), random.random((4096, 16), "float32") - 0.5

    def formula(x, w):
        y = x @ w
        return (y - v.mean(y, 0)) * v.rsqrt(v.variance(y, 0) + 1e-5)

    op, h = op_of(formula, "M K", "K N", "M N"), x @ w
    right, wrong = ((h - h.mean(0)) / np.sqrt(h.var(0, ddof=lost) + 1e-5) for lost in (0, 1))
    assert [check(op, [x, w], y).status for y in (right, wrong)] == ["pass", "fail"]
    assert check(op, [x, w], wrong, profile="worst-case").status != "fail"


def test_a_product_of_narrow_types_may_lean_as_tensor_cores_do():
    """An H200 is low by up to 0.052 ULP for each term."""
    a, b = (np.abs(normal(*shape, dtype="float16")) for shape in ((32, 4096), (4096, 32)))
    y = np.float32(a.astype(float) @ b.astype(float) * (1 - 0.052 * 4096 * 2**-23))
    assert check("MatMul", [a, b], y).ok
    assert not check("MatMul", [np.float32(a), np.float32(b)], y).ok


def test_a_divergence_is_held_to_a_percent():
    op = op_of(lambda p, q: v.sum(q * (v.log(q) - v.log(p)), None, False), "N C", "N C", "")
    p, q = (np.exp(normal(8, 16384, seed=seed) / 4) / np.float32(16384) for seed in (0, 1))
    assert passes_and_a_gain_fails(op, [p, q], np.sum(q * (np.log(q) - np.log(p))), 1.01)


def test_an_error_on_a_tile_that_is_not_the_sample_fails():
    a, b = normal(1100, 2048), normal(2048, 512, seed=1)
    y, allowed = a @ b, expect("MatMul", [a[-1:], b])["Y"].bound[0, -1]
    y[-1, -1] += 5 * allowed
    assert check("MatMul", [a, b], y, profile="worst-case").status != "fail"
    assert check("MatMul", [a, b], y).outputs[0].worst.index == [1099, 511]


def test_errors_that_are_each_allowed_fail_together():
    a, b = normal(64, 1024), normal(1024, 256, seed=1)
    expected = expect("MatMul", [a, b])["Y"]
    by_turns = np.sign(expected.value) * (-1) ** np.arange(256)
    y = np.float32(expected.value + 0.4 * expected.bound * by_turns)
    [result] = check("MatMul", [a, b], y).outputs
    assert result.failed == ["noise"]
    assert "times the error that rounding explains" in result.noise


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_relus_gradient_may_take_either_side_of_zero(torch, dtype):
    def gradient(x, a, b, dy):
        x = x.detach().requires_grad_()
        return torch.autograd.grad((x @ a).relu() @ b, x, dy)[0]

    inputs = [(2 * each).round() * 0.3 for each in randn(torch, dtype, *[(64, 64)] * 4)]
    exact, flipped = (gradient(*(x.to(t) for x in inputs)) for t in (torch.float64, torch.float32))
    assert (exact - flipped).abs().max() > 0.1 or dtype != "float32"
    for y in (exact, flipped):
        assert not check(gradient, inputs, y.to(inputs[0].dtype)).outputs[0].failed


def test_fused_attention_passes_against_the_gradient_of_eager_attention(torch):
    def gradient_of(attention):
        def gradient(q, k, values, dy):
            q = q.detach().requires_grad_()
            return torch.autograd.grad(attention(q, k, values), q, dy)[0]

        return gradient

    def eager(q, k, values):
        return (q @ k.mT / 8 + torch.full((64, 64), -math.inf).triu(1).to(q)).softmax(-1) @ values

    inputs = randn(torch, "bfloat16", *[(1, 2, 64, 64)] * 4)
    fused = gradient_of(
        lambda *x: torch.nn.functional.scaled_dot_product_attention(*x, None, 0, True)
    )
    assert passes_and_a_gain_fails(gradient_of(eager), inputs, fused(*inputs))


def test_a_kernel_may_err_as_its_reference_does_and_the_verdict_says_so(torch):
    """On the CPU, this norm rounds its statistics to bfloat16."""

    def reference(x):
        return torch.nn.functional.batch_norm(x, None, None, training=True)

    x = randn(torch, "bfloat16", (8, 8, 16, 16))[0] + 3
    eager, accurate = reference(x), reference(x.float()).bfloat16()
    assert "what widened the allowance" in str(verdict := check(reference, [x], eager))
    assert verdict.ok
    assert "widened" not in str(verdict := check(reference, [x], accurate))
    assert verdict.ok
    assert check(reference, [x], eager * 1.05).status == "fail"


def test_a_reference_that_is_far_off_excuses_only_its_own_result(torch):
    """On the CPU, the gradient of this bias is added up in bfloat16."""
    norm = torch.nn.LayerNorm(16).bfloat16()
    x, dy = randn(torch, "bfloat16", (8192, 16), (8192, 16))
    [eager] = torch.autograd.grad(norm(x), norm.bias, dy)
    gradients = [eager, *(dy[:rows].float().sum(0).bfloat16() for rows in (8192, 8160))]
    found = [check(norm, [x], {"bias": each}, backward=dy).status for each in gradients]
    assert found == ["pass", "pass", "fail"]
    assert check(norm, [x], {"output": norm(x)}, backward=dy).status == "fail"


def test_an_overflow_that_the_reference_shares_is_undecided(torch):
    def reference(x):
        return (x * x).float().sqrt().half()

    [x] = randn(torch, "float16", (4, 64))
    verdict = check(reference, [x * 300], reference(x * 300))
    assert verdict.status == "inapplicable"
    assert "overflows" in str(verdict)


@in_half
def test_eager_code_passes_against_pytorchs_fused_function(torch, dtype):
    fused, (x, w) = torch.nn.functional, randn(torch, dtype, (2, 32, 64), 64)
    llamas = w * (x.float() * (x.float().square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(
        x.dtype
    )
    eager = (x @ x.flip(1).mT / 8).softmax(-1, dtype=torch.float32).to(x.dtype) @ x
    assert "as if each step were rounded" in str(check(fused.silu, [x], x * x.sigmoid()))
    assert passes_and_a_gain_fails(fused.silu, [x], x * x.sigmoid())
    assert passes_and_a_gain_fails(lambda x, w: fused.rms_norm(x, [64], w, 1e-6), [x, w], llamas)
    assert passes_and_a_gain_fails(
        fused.scaled_dot_product_attention, [x, x.flip(1), x], eager, 1.05
    )


def test_fused_attention_may_recompute_its_weights_from_a_saved_logsumexp(torch):
    def eager(q, k, values):
        return (q @ k.mT / 4).softmax(-1) @ values

    q, k, values, dy = randn(torch, "float32", *[(1, 2, 128, 16)] * 4)
    inputs = [5 * q, 5 * k, values.requires_grad_()]
    y = torch.nn.functional.scaled_dot_product_attention(*inputs)
    assert check(eager, inputs, torch.autograd.grad(y, values, dy), backward=dy).ok


def test_equal_elements_may_be_sorted_either_way_unless_the_sort_is_stable(torch):
    x, swapped = torch.tensor([2.0, 1, 2, 0]), torch.tensor([3, 1, 2, 0])
    assert check(lambda x: x.argsort(), [x], swapped).ok
    assert check(lambda x: x.argsort(stable=True), [x], swapped).status == "fail"


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("op", ["LayerNormalization", "MatMul", "RotaryEmbedding", "GatedAdd"])
@pytest.mark.parametrize("gain", [1, 1.03])
def test_the_judge_gives_the_same_verdict_on_pytorch_tensors(torch, op, dtype, gain):
    """As it runs on a CUDA device."""
    case, convert = Sketch(find(op), dtype, (4,), 64).case(), ArrayKind("torch", "cpu").convert
    inputs = case.make_inputs()
    right = Simulation.of(case.call, inputs).outputs
    outputs = {name: (y.astype("float32") * gain).astype(dtype) for name, y in right.items()}
    tensors = ({name: convert(x.copy()) for name, x in each.items()} for each in (inputs, outputs))
    [ours] = diagnosed(Judge(case.call, inputs), outputs)
    [theirs] = diagnosed(Judge(case.call, next(tensors)), next(tensors))
    assert (theirs.status, theirs.diagnosis) == (ours.status, ours.diagnosis)
    assert (theirs.resolution or 0) == pytest.approx(ours.resolution or 0, rel=0.5)
    assert ours.status == "pass" if gain == 1 else ours.mismatches == theirs.mismatches > 0


@pytest.mark.parametrize(
    ("op", "case"),
    [
        ("com.microsoft.CausalConvWithState", "edge_big_B2_C3_S2560_K2_data_offset_f32"),
        (
            "Conv",
            "edge_big_N1_C1_H7_W2340_M64_auto_pad_SAME_LOWER_dilations_2x2_kernel_shape_5x1"
            "_strides_1x2_data_offset_f32",
        ),
    ],
)
def test_a_sum_that_starts_from_a_bias_may_lean(verify, op, case):
    """Larger terms round the bias in the same way all along a row."""
    assert verify("--op", op, "--backend", "numpy", "--case", case).statuses == {case: "pass"}


@pytest.mark.parametrize("spread", [0.01, 0.03, 0.15])
@pytest.mark.parametrize(("dtype", "score"), [("float16", 9.7), ("bfloat16", 7.62)])
def test_flash_attention_may_part_nearly_equal_weights(dtype, score, spread):
    """A soft cap leaves seven weights about the tie that lies just below 1."""
    scores = score + spread * normal(1, 64, 8, 1)
    scores[:, :, 0] = 20
    q, k = np.ones((1, 64, 1, 16), dtype), (scores / 4 * np.ones(16)).astype(dtype)
    values = normal(1, 64, 8, 64, dtype=dtype, seed=1)
    capped = 2 * np.tanh(q.astype("float32") @ k.astype("float32").mT / 8)
    weights = np.exp(capped - capped.max(-1, keepdims=True))

    def status(held):
        y = held.astype("float32") @ values.astype("float32") / weights.sum(-1, keepdims=True)
        return check("Attention", [q, k, values], y.astype(dtype), {"softcap": 2.0}).status

    assert status(weights.astype(dtype)) == "pass"
    assert status(weights * (1 + 8 * FORMATS[dtype].ulp * (np.arange(8) == 3))) == "fail"


def spelt_out_attention(scores, values):
    weights = v.exp(scores - v.max(scores, -1))
    return v.matmul(weights, values) / v.sum(weights, -1)


def test_flash_attention_sums_weights_that_it_has_not_rounded():
    op = op_of(spelt_out_attention, "B 1 T", "B T D", "B 1 D")
    for seed in range(10):
        scores = 0.5 * normal(8, 1, 2, dtype="float16", seed=seed)
        values = 2 + 0.2 * normal(8, 2, 512, dtype="float16", seed=seed)
        weights = np.exp(scores.astype("float32") - scores.max(-1, keepdims=True))
        y = weights.astype("float16") @ values.astype("float32") / weights.sum(-1, keepdims=True)
        assert check(op, [scores, values], y.astype("float16")), seed
