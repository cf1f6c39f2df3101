"""The screen clears only what the full rules would pass, with every element decided."""

from collections import Counter
from dataclasses import replace
from itertools import islice
from random import Random

import numpy as np
import pytest
from builders import make_case, near_the_edge, normal, tensor
from strategies import CORE_OPS

from opgauge import check
from opgauge.backends.python.arrays import ArrayKind
from opgauge.cases.fuzz import samples
from opgauge.cases.space import Space
from opgauge.define import Dims, Signature, Tensor, define
from opgauge.define import vocabulary as v
from opgauge.judge.judge import Judge, Rules
from opgauge.judge.roundings import without_free_roundings
from opgauge.judge.tile_reference import TileReference
from opgauge.planted.catalogue import Planted
from opgauge.planted.scores import Survival, Trial
from opgauge.planted.simulation import Simulation
from opgauge.reference.ir import tiling
from opgauge.reference.ir.evaluation import evaluate
from opgauge.reference.least import Least, can_follow, spared_steps
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.numerics.plain import Plain
from opgauge.reference.numerics.profiles import PLATFORM, PORTABLE, STRICT
from opgauge.reference.ops.registry import find
from opgauge.spec.dtypes import USUAL_FLOATS
from opgauge.spec.formats import FLOAT32, FORMATS

ROWS, ROW = (80, 128), (128,)
CALLS = [
    ("LayerNormalization", {"X": ROWS, "Scale": ROW, "B": ROW}, {}),
    ("SkipLayerNormalization", {"input": ROWS, "skip": ROWS, "gamma": ROW}, {}),
    ("RMSNormalization", {"X": ROWS, "scale": ROW}, {"epsilon": 0}),
    ("MeanVarianceNormalization", {"X": ROWS}, {"axes": [1]}),
    ("Softmax", {"input": ROWS}, {}),
    ("LogSoftmax", {"input": ROWS}, {}),
    ("Gelu", {"X": ROWS}, {}),
    ("Div", {"A": ROWS, "B": ROWS}, {}),
    ("GatedAdd", {"X": ROWS, "Y": ROWS, "gate": (80, 1)}, {}),
    ("Gemm", {"A": (80, 12), "B": (12, 128), "C": ROW}, {}),
    ("MatMul", {"A": (5, 16, 64), "B": (5, 64, 32)}, {}),
    ("Attention", dict.fromkeys("QKV", (1, 5, 32, 64)), {}),
]
FORMULAS = {
    "test.Undone": lambda x, y: v.tanh((x + y) - y) * x,
    "test.NearPole": lambda x, y: 1 / (x * y - 1),
    "test.Products": lambda x, y: (x * x) * y / (y * y * x),
    "test.Centred": lambda x, y: x * y - v.mean(x * y, -1),
}
"""They magnify roundings as no bundled op does."""
OWN_CALLS = [(op, {"X": ROWS, "Y": ROWS}, {}) for op in FORMULAS]


class Unscreened(Judge):
    screen = None


def troubled(random, inputs, format):
    """With some of the last rows on which an allowance may be anything."""
    inputs = {name: each.astype(float) for name, each in inputs.items()}
    first, *others = (each.reshape(-1, each.shape[-1]) for each in inputs.values())
    rows = slice(-random.choice((1, 4, 16)), None)
    huge, tiny = (each ** random.choice((0.25, 0.5, 0.55, 1)) for each in (format.max, format.tiny))
    match random.choice(("huge", "tiny", "offset", "constant", "opposite", "special")):
        case "huge":
            first[rows] *= huge / 4
        case "tiny":
            first[rows] *= tiny / 16
        case "offset":
            first[rows] += random.choice((-1, 1)) * 2 ** random.uniform(2, format.precision)
        case "constant":
            first[rows] = random.choice((0, 1, 0.1))
        case "opposite" if others and others[0].shape == first.shape:
            others[0][rows] *= 2 ** random.uniform(4, 14)
            first[rows] -= others[0][rows]
        case _:
            first[rows, 0] = random.choice((np.inf, -np.inf, np.nan, 0))
    return {name: format.cast(each) for name, each in inputs.items()}


def unrounded(judge):
    graph = without_free_roundings(judge.graph, judge.rules.profile)
    [(name, value)] = evaluate(graph, Plain(), judge.inputs).items()
    return value.reshape(judge.call.outputs[name].shape)


@pytest.mark.parametrize("dtype", USUAL_FLOATS)
@pytest.mark.parametrize(
    ("op", "shapes", "attrs"), CALLS + OWN_CALLS, ids=[*(each[0] for each in CALLS), *FORMULAS]
)
def test_it_changes_no_verdict(small_tiles, own_ops, op, shapes, attrs, dtype):
    if op in FORMULAS:
        x, y, z = (Tensor(name, Dims("...")) for name in "XYZ")
        define(Signature(op, inputs=(x, y), outputs=(z,)))(FORMULAS[op])
    random, format, seen = Random(f"{op} {dtype}"), FORMATS[dtype], Counter()
    specs = {
        name: tensor(shape, dtype, dist="normal", seed=random.randrange(1000))
        for name, shape in shapes.items()
    }
    case = make_case(op, specs, attrs=attrs)
    usual, [name] = case.make_inputs(), case.call.outputs
    with np.errstate(all="ignore"):
        for inputs in (usual, *(troubled(random, usual, format) for _ in range(4))):
            rules = Rules(random.choice((PLATFORM, PORTABLE, STRICT)))
            quick, full = (kind(case.call, inputs, rules=rules) for kind in (Judge, Unscreened))
            fused = unrounded(quick)
            # No real kernel is as accurate as the first, so only the screen stands in its way.
            outputs = [format.cast(fused), Simulation.of(case.call, inputs).outputs[name]]
            if inputs is usual:
                for near in near_the_edge(random, replace(full).expected()[name], fused, format):
                    outputs.append(output := format.cast(near))
                    for reference in map(quick.reference, quick.tiles[:2]):
                        reference.part(name, output)[...] = reference.part(name, outputs[0])
                outputs.append(outputs[0].copy())
                outputs[-1].flat[-1] += 50
            for output in outputs:
                [ours], [theirs] = (judge.judge({name: output}) for judge in (quick, full))
                assert (ours.status, ours.mismatches) == (theirs.status, theirs.mismatches)
                assert ours.undecided == theirs.undecided or ours.status == "fail"
                last = quick.reference(quick.tiles[-1])
                seen[ours.status, quick.screen(last, {name: output}) is not None] += 1
    assert seen["fail", False] and (seen["pass", True] or op in FORMULAS)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_what_is_nearly_the_rounded_answer_would_pass_beside_every_member(dtype):
    """Elements near a tie all go one way, in a row, in a column or everywhere."""
    random, format, seen = Random(dtype), FORMATS[dtype], Counter()
    shapes = {"A": (32, 2048), "B": (2048, 64)}
    specs = {
        n: tensor(each, dtype, dist="normal", seed=len(each) + ord(n)) for n, each in shapes.items()
    }
    case = make_case("MatMul", specs)
    judge = Judge(case.call, case.make_inputs(), rules=Rules(PLATFORM))
    value, reference = unrounded(judge), judge.samples()["Y"]
    for _ in range(200):
        moved = value.copy()
        where = random.choice((np.s_[:], np.s_[7], np.s_[:, 7], np.s_[7, 7]))
        size = random.choice((-1, 1)) * format.ulp * 2 ** random.uniform(-11, 2)
        moved[where] += size * random.choice((moved[where], value.std()))
        output = format.cast(moved)
        is_clear = judge.screen(reference, {"Y": output}) is not None
        fails = reference.assess("Y", output.astype(float)).fails
        seen[is_clear, fails] += 1
    assert seen.keys() == {(True, False), (False, False), (False, True)}


def test_one_large_element_sends_its_tile_to_the_noise_test(monkeypatch, own_ops):
    """That element is correctly rounded, and the others share an error too small to see in one."""
    monkeypatch.setattr(tiling, "TILE_ELEMENTS", 48 * 64)
    x, w, r = Tensor("X", Dims("M K")), Tensor("W", Dims("K N")), Tensor("R", Dims("M N"))
    signature = Signature("test.Residual", inputs=(x, w, r), outputs=(Tensor("Y", Dims("M N")),))
    define(signature)(lambda x, w, r: x @ w + r)
    inputs = [normal(96, 1024), normal(1024, 64, seed=1), normal(96, 64, seed=2)]
    inputs[2][-1, -1] = 150_000
    product = inputs[0].astype(float) @ inputs[1]
    for ulps, status in (0, "pass"), (3, "fail"):
        y = product + inputs[2]
        y[48:] += np.sign(product[48:]) * product.std() * ulps * FLOAT32.ulp
        assert check("test.Residual", inputs, y.astype("float32")).status == status


@pytest.mark.parametrize(("profile", "scale"), [("portable", 2**-22), ("platform", 2**-26)])
def test_a_later_tile_that_underflow_swamps_is_undecided(small_tiles, profile, scale):
    a, b = normal(*ROWS), normal(*ROWS, seed=1)
    a[16:] *= scale**0.5
    b[16:] *= scale**0.5
    a, b = a.astype("float16"), b.astype("float16")
    [result] = check("Mul", [a, b], a * b, profile=profile).outputs
    assert result.status == "inapplicable"


def test_a_wide_bound_stays_undecided_where_members_overflow(small_tiles):
    x, attrs = normal(1, *ROWS, dtype="float16"), {"kernel_shape": [1], "p": 1}
    x[:, 64:] = FORMATS["float16"].max
    assert check("LpPool", [x], abs(x), attrs, accumulate="bfloat16").status == "inapplicable"


def test_the_noise_test_always_sees_a_million_elements_of_a_large_product():
    a, b = normal(1024, 768), normal(768, 1024, seed=1)
    y = a.astype(float) @ b
    y[-1] *= 1 + 6 * FLOAT32.ulp
    case = make_case("MatMul", {"A": tensor(a.shape), "B": tensor(b.shape)})
    judge = Judge(case.call, {"A": a, "B": b}, rules=Rules(PLATFORM))
    assert judge.judge({"Y": y.astype("float32")})[0].failed == ["bias"]


@pytest.mark.parametrize("op", [*CORE_OPS, "GemmaRotaryEmbedding", "QMoE", "Conv", "LSTM"])
def test_its_bound_lies_inside_the_whole_one(op):
    small = (each for each in samples(Space(find(op)), 0) if each.case().call.nbytes < 20_000)
    for sample, profile in zip(islice(small, 6), (PLATFORM, PORTABLE, STRICT) * 2, strict=True):
        judge = Judge(sample.case().call, sample.inputs, rules=Rules(profile))
        both = Bounded(profile), Least(profile, spared=spared_steps(judge.model))
        for tile in judge.tiles if can_follow(judge.model) else []:
            with np.errstate(all="ignore"):
                balls = (evaluate(judge.model, each, judge.inputs, tile).values() for each in both)
                for whole, part in zip(*balls, strict=True):
                    slack = 1e-6 * whole.radius + 1e-15 * whole.size
                    strays = (part.low < whole.low - slack) | (part.high > whole.high + slack)
                    is_usable = (part.radius < np.inf) & ~part.doubts & (not part.discrete)
                    assert not np.any(strays & is_usable), sample.case().name


def test_it_keeps_out_of_a_formula_that_decides_on_a_rounded_value():
    inputs = {"x": tensor(ROWS, "float16"), "y_scale": tensor((), "float16")}
    assert Judge(make_case("QuantizeLinear", inputs).call, {}).screen is None


@pytest.mark.parametrize("dtype", USUAL_FLOATS)
def test_a_right_output_has_one_tile_judged_in_full(small_tiles, monkeypatch, dtype):
    x, scale, bias = normal(*ROWS, dtype=dtype), normal(*ROW, seed=1), normal(*ROW, seed=2)
    inputs, judged = [x, scale.astype(dtype), bias.astype(dtype)], set()
    x, scale, bias = (each.astype("float32") for each in inputs)
    y = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale + bias
    by_bound = TileReference.by_bound
    monkeypatch.setattr(
        TileReference, "by_bound", lambda *a: judged.add(a[0].tile["Y"]) or by_bound(*a)
    )
    [result] = check("LayerNormalization", inputs, y.astype(dtype)).outputs
    assert (result.status, result.elements, len(judged)) == ("pass", y.size, 1)


@pytest.mark.parametrize("dtype", USUAL_FLOATS)
@pytest.mark.parametrize(("op", "shapes", "attrs"), CALLS[::5], ids=[c[0] for c in CALLS[::5]])
def test_it_finds_the_same_in_pytorch(small_tiles, torch, op, shapes, attrs, dtype):
    specs = {n: tensor(each, dtype, dist="normal", seed=ord(n[0])) for n, each in shapes.items()}
    case = make_case(op, specs, attrs=attrs)
    inputs, [name] = case.make_inputs(), case.call.outputs
    convert = ArrayKind("torch", "cuda" if torch.cuda.is_available() else "cpu").convert
    ours, theirs = (
        Judge(case.call, inputs),
        Judge(case.call, {n: convert(x) for n, x in inputs.items()}),
    )
    y, tile = FORMATS[dtype].cast(unrounded(ours) * (1 + 1e-7)), ours.tiles[-1]
    found = ours.screen(ours.reference(tile), {name: y})
    in_pytorch = theirs.screen(theirs.reference(tile), {name: convert(y)})
    assert in_pytorch[name] == pytest.approx(found[name], rel=1e-3, abs=1e-6)


def test_a_declared_tolerance_binds_on_every_tile(small_tiles):
    outputs = {"Y": {"shape": list(ROWS), "dtype": "float32", "tolerance": 1e-8}}
    case = make_case("Softmax", {"X": tensor(ROWS, dist="normal", seed=1)}, outputs=outputs)
    judge = Judge(case.call, case.make_inputs(), case.declared)
    y = unrounded(judge).astype("float32")
    assert judge.judge({"Y": y})[0].status == "pass"
    y[-1, np.argmax(y[-1])] += 2e-8
    [result] = judge.judge({"Y": y})
    assert (result.failed, result.mismatches, result.stricter_than_op) == (["declared"], 1, True)


def test_a_bug_is_scored_on_a_later_tile_alone(small_tiles):
    trial = Trial(make_case("Softmax", {"X": tensor(ROWS, dist="normal", seed=1)}))
    for gain, is_caught in (1 + 2e-7, False), (1.001, True):
        y = trial.right.outputs["Y"].copy()
        y[-1] *= gain
        bug = Planted("a last row that is too large", lambda _, y=y: {"Y": y})
        assert trial.catches(bug, Survival()) == is_caught
