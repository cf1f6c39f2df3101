import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from builders import run_function
from strategies import CORE_OPS

from opgauge.backends.interface import BackendSpec
from opgauge.cases import huge
from opgauge.cases.case import UnsupportedCase
from opgauge.cases.selection import Selection
from opgauge.judge.judge import Judge
from opgauge.reference.ops.registry import find
from opgauge.run import session
from opgauge.run.runner import Settings, run_case

SCALED = 1 << 21
"""Stands in for 2^31."""


@pytest.fixture
def scaled(monkeypatch):
    monkeypatch.setattr(huge, "OVERFLOW", SCALED)


def cases_of(op, **more):
    return Selection(op=op, suites=["huge"], **more).load().cases


def largest(case):
    return max(case.call.tensors.values(), key=lambda tensor: tensor.size)


@pytest.mark.parametrize("op", [*map(find, CORE_OPS)], ids=lambda op: op.id)
def test_every_op_passes_each_boundary_in_cases_that_can_be_named(op):
    cases = cases_of(op.id)
    sizes = [(case.call.dtype, round(np.log2(largest(case).size), 2)) for case in cases]
    assert sizes == [
        ("float16", 31.02),
        ("bfloat16", 31.02),
        ("float32", 30.02),
        ("float16", 32.02),
    ]
    assert [each.call for each in cases_of(op.id, name=cases[1].name)] == [cases[1].call]


def test_a_sum_does_not_grow_though_another_is_longer(verify):
    plugin = Path(__file__).parents[2] / "examples/causal_attention.py"
    listed = verify("--plugin", plugin, "--op", "CausalAttention", "--suite", "huge", "--list")
    assert set(re.findall("huge_in_(.)", listed.stdout)) == {"B", "H", "S"}


@pytest.fixture(scope="module")
def numpy_worker():
    with session.started([BackendSpec("numpy")]) as ([worker], _):
        yield worker


@pytest.mark.parametrize("op", ["MatMul", "RotaryEmbedding", "ReduceSum", "BiasSplitGelu"])
def test_the_numpy_backend_passes(scaled, numpy_worker, op):
    for case in cases_of(op)[:3]:
        result = run_case(case, numpy_worker, Settings())
        assert result.status == "pass"
        assert result.notes[0].startswith(
            f"judged on sampled tiles: {result.outputs[0].elements:,}"
        )


def wrapping(limit, right=np.tanh):
    """Reads through an offset that wraps round at `limit`."""

    def kernel(x, **_):
        flat = x.reshape(-1)
        return right(
            np.concatenate([flat[:limit], flat[: max(0, x.size - limit)]]).reshape(x.shape)
        )

    return kernel


def test_a_wrapped_offset_fails_and_is_named(scaled):
    past_signed, *_, past_unsigned = cases_of("Tanh")
    assert run_function(past_signed, wrapping(2 * SCALED)).status == "pass"
    for case, limit in ((past_signed, SCALED), (past_unsigned, 2 * SCALED)):
        [told] = run_function(case, wrapping(limit)).outputs[0].diagnosis
        assert f"start at element {limit:,} of" in told
        assert told.endswith("where a 32-bit offset overflows")


@pytest.mark.parametrize("op", ["Tanh", "ReduceSum", "BiasSplitGelu"])
def test_both_sides_of_each_boundary_of_an_input_are_judged(monkeypatch, op):
    monkeypatch.setattr(huge, "OVERFLOW", overflow := 1 << 23)
    case = cases_of(op)[-1]
    inputs = case.make_inputs()
    judge = Judge(case.call, inputs, overflow=case.overflow)
    assert len(judge.tiles) <= 16 < len(Judge(case.call, inputs).tiles)

    def sampled_values():
        fresh = Judge(case.call, inputs, overflow=case.overflow)
        return [each.value for t in fresh.tiles for each in fresh.reference(t).bounded.values()]

    flat, before = next(iter(inputs.values())).reshape(-1), sampled_values()
    sides = [limit + side for limit in (overflow // 2, overflow, 2 * overflow) for side in (-1, 0)]
    flat[[0, *sides, -1]] += 1
    changed = sum(np.count_nonzero(a != b) for a, b in zip(before, sampled_values(), strict=True))
    assert changed == (5 if op == "ReduceSum" else 8)  # Both sides of a boundary are in one row.


def test_a_failure_allocates_nothing_of_the_tensors_size(monkeypatch, arrays):
    monkeypatch.setattr(huge, "OVERFLOW", 1 << 27)
    monkeypatch.setattr("opgauge.backends.parallel.cores", lambda: 1)
    case = cases_of("Tanh")[0]

    def kernel(x, out):
        out[: len(x) // 2] = x[: len(x) // 2]

    tracemalloc.start()
    result = run_function(case, kernel, arrays)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.reason.startswith("unwritten output")
    assert peak < largest(case).size  # Not even a mask.


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("CUDA out of memory.")])
def test_a_case_that_does_not_fit_is_inapplicable(scaled, error):
    def kernel(x):
        raise error

    result = run_function(cases_of("Tanh")[0], kernel)
    assert (result.status, result.reason[:21]) == ("inapplicable", "the case is too large")


def test_only_a_limit_that_is_given_applies(verify):
    too_large = [isinstance(case, UnsupportedCase) for case in cases_of("Tanh", max_bytes=9 << 30)]
    assert too_large == [False, False, False, True]
    args = ["--suite", "huge", "--op", "Tanh", "--backend", "numpy"]
    assert len(verify(*args, "--list").stdout.splitlines()) == 4
    done = verify(*args, "--max-size", "4GiB")
    assert (done.returncode, set(done.statuses.values())) == (2, {"inapplicable"})
