"""What spares a large output some work must not change its verdict."""

from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from builders import make_case, near_the_edge, normal, tensor

from opgauge import check
from opgauge.judge.diagnosis import diagnosed
from opgauge.judge.judge import Judge, Rules
from opgauge.judge.roundings import without_free_roundings
from opgauge.judge.tile_reference import TileReference
from opgauge.planted.bugs import BUGS
from opgauge.planted.catalogue import runs
from opgauge.planted.controls import CONTROLS
from opgauge.planted.simulation import Glance, Simulation
from opgauge.reference.ir.evaluation import evaluate
from opgauge.reference.numerics.plain import Plain
from opgauge.reference.numerics.profiles import PLATFORM, PORTABLE, STRICT
from opgauge.spec.arrays import numpy_namespace
from opgauge.spec.dtypes import USUAL_FLOATS
from opgauge.spec.formats import FORMATS

ROWS = 48, 128
INPUTS = {
    "LayerNormalization": {"X": ROWS, "Scale": (128,), "B": (128,)},
    "Softmax": {"input": ROWS},
    "Tanh": {"input": ROWS},
    "GatedAdd": {"X": ROWS, "Y": ROWS, "gate": (48, 1)},
    "BiasSplitGelu": {"X": (1, 48, 256), "bias": (256,)},
    "MatMul": {"A": (48, 12), "B": (12, 128)},
    "Attention": dict.fromkeys("QKV", (1, 3, 32, 64)),
}


class Thorough(Judge):
    """Goes on after a failure, and runs members on every tile that raises suspicion."""

    screen = None

    def by_tile(self, outputs, native=None, until_failure=False):
        return super().by_tile(outputs, native)

    def _assess(self, reference, name, got, too_noisy, in_haste):
        share = self._clear_below[name]
        if reference.by_bound(name, got).peak < min(share, 1):
            return super()._assess(reference, name, got, False, False)
        return reference.assess(name, got)


@pytest.mark.parametrize("dtype", USUAL_FLOATS)
@pytest.mark.parametrize("op", INPUTS)
def test_the_verdict_is_that_of_the_full_rules(small_tiles, op, dtype):
    random = Random(f"{op} {dtype}")
    scale, profile = random.choice((0.1, 1, 3)), random.choice((PLATFORM, PORTABLE, STRICT))
    specs = {
        name: tensor(shape, dtype, dist="normal", seed=random.randrange(1000), scale=scale)
        for name, shape in INPUTS[op].items()
    }
    case = make_case(op, specs)
    inputs, [name] = case.make_inputs(), case.call.outputs
    quick, full = (kind(case.call, inputs, rules=Rules(profile)) for kind in (Judge, Thorough))
    assert len(quick.tiles) > 1
    wary = replace(quick), replace(full)
    for judge in wary:  # To these every tile is suspect.
        judge._clear_below = {name: 0.0}

    right = Simulation.of(case.call, inputs)
    outputs = [
        each[name]
        for kernels in (CONTROLS, BUGS)
        for _, each in random.sample(list(runs(kernels, right)), 4)
    ]
    [unrounded] = evaluate(without_free_roundings(quick.graph, profile), Plain(), inputs).values()
    fused = unrounded.reshape(right.outputs[name].shape)
    outputs += map(
        FORMATS[dtype].cast, near_the_edge(random, full.expected()[name], fused, FORMATS[dtype])
    )

    seen = Counter()
    for output in outputs:
        # An error that spares the first tile is one that only the others can show.
        spared = output.copy()
        part = quick.samples()[name].part
        part(name, spared)[...] = part(name, right.outputs[name])
        for each, judges in (random.choice((output, spared)), (quick, full)), (spared, wary):
            [ours], [theirs] = (judge.judge({name: each}) for judge in judges)
            assert ours.status == theirs.status
            assert ours.status == "fail" or ours.undecided == theirs.undecided
            seen[ours.status] += 1
    assert seen["pass"] and seen["fail"]


def test_well_rounded_tiles_need_no_members(small_tiles, monkeypatch):
    x, assessed = normal(*ROWS, dtype="float16"), []
    assess = TileReference.assess
    monkeypatch.setattr(TileReference, "assess", lambda *a: assessed.append(1) or assess(*a))
    assert check("Sqrt", [abs(x)], np.sqrt(abs(x))).ok
    assert len(assessed) == 1


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_members_run_only_where_a_product_cancels(monkeypatch, dtype):
    a, b = normal(1200, 256, dtype=dtype), normal(256, 512, dtype=dtype, seed=1)
    y, assessed = (a.astype("float32") @ b.astype("float32")).astype(dtype), []
    row, column = np.unravel_index(np.argmin(abs(y[-100:])), y.shape)
    y[row - 100, column] += 2e-5
    assess = TileReference.assess
    monkeypatch.setattr(TileReference, "assess", lambda *a: assessed.append(1) or assess(*a))
    assert check("MatMul", [a, b], y).ok
    assert len(assessed) == 1
    y[row - 100, column] += 1.5e-3
    [result] = check("MatMul", [a, b], y).outputs
    assert (result.mismatches, result.worst.index) == (1, [1100 + row, column])
    assert not result.worst_case_rejects


def test_a_failure_evaluates_each_tile_once(small_tiles, monkeypatch):
    x, evaluated = normal(*ROWS), Counter()
    judge = Judge(make_case("Softmax", {"X": tensor(ROWS)}).call, {"X": x})
    original = TileReference._evaluate

    def counted(reference, graph):
        evaluated[reference.tile["Y"]] += 1
        return original(reference, graph)

    monkeypatch.setattr(TileReference, "_evaluate", counted)
    y = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
    y[20:24] *= 3
    [result] = diagnosed(judge, {"Y": y})
    assert result.diagnosis == ["the errors are in rows 20 to 23"]
    assert [evaluated[tile["Y"]] == 1 for tile in judge.tiles] == [True, False, True]
    histogram, cells = result.picture.histogram, result.picture.cells
    assert (sum(histogram), sum(histogram[4:]), result.mismatches) == (y.size, 512, 512)
    assert [row for row, levels in enumerate(cells) if max(levels) > "3"] == [10, 11]


def test_tiles_that_are_left_out_are_undecided_and_not_right(small_tiles):
    x = normal(*ROWS)
    y = np.exp(x) / np.exp(x).sum(-1, keepdims=True) * np.float32(1 + 8e-6)
    [result] = check("Softmax", [x], y).outputs
    assert (result.status, result.undecided, result.picture.histogram[0]) == ("fail", 4096, 4096)
    assert result.diagnosis[0].startswith("the first tile fails the noise test")
    assert not any("rows" in line for line in result.diagnosis)


@pytest.mark.parametrize("rows", [slice(0, 1), slice(700, 701), slice(-1, None)])
def test_no_precision_excuses_a_gross_error_beside_small_ones(rows):
    x = normal(2100, 512)
    y = np.tanh(x) * np.float32(1.0002)
    [result] = check("Tanh", [x], y).outputs
    assert result.passes_with == {"profile": "fast-math"}
    assert "precision was tried on the worst of 5 tiles only" in result.diagnosis
    y[rows, -1] += 1
    [result] = check("Tanh", [x], y).outputs
    assert not result.passes_with and result.worst_case_rejects


@pytest.mark.parametrize("limit", [0.0, -1.5, np.inf, np.nan])
@pytest.mark.parametrize("name", ["maximum", "minimum"])
def test_a_long_array_is_limited_as_a_short_one_is(name, limit):
    x = np.resize([np.nan, np.inf, -np.inf, 0, -2, 5e-324, 1], 10_000)
    np.testing.assert_array_equal(
        getattr(numpy_namespace(), name)(x, limit), getattr(np, name)(x, limit)
    )


@pytest.mark.parametrize("op", INPUTS)
def test_a_bug_that_is_simulated_on_one_tile_gives_that_tile(small_tiles, op):
    specs = {n: tensor(each, dist="normal", seed=len(n)) for n, each in INPUTS[op].items()}
    case = make_case(op, specs)
    inputs, [name] = case.make_inputs(), case.call.outputs
    judge, right = Judge(case.call, inputs), Simulation.of(case.call, inputs)
    part, is_partial = judge.reference(tile := judge.tiles[-1]).part, []
    glanced = dict(runs(BUGS, replace(right, glance=Glance(right, tile))))
    for bug, outputs in runs(BUGS, right):
        ours, whole = glanced[bug][name], outputs[name]
        np.testing.assert_allclose(part(name, ours), part(name, whole), 1e-3, 1e-4, True, bug.name)
        is_partial.append(np.count_nonzero(ours) < np.count_nonzero(whole))
    assert any(is_partial)
