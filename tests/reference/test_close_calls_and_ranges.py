"""What a bound knows besides its radius: an op's range, a close call's outcomes, and doubt."""

import numpy as np
import pytest
from builders import normal
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from words import traced

from opgauge import check
from opgauge.judge.compare import against_bound
from opgauge.reference import vocabulary as v
from opgauge.reference.ir.evaluation import evaluate
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.numerics.plain import Plain
from opgauge.reference.numerics.profiles import PORTABLE, STRICT
from opgauge.spec.errors import InvalidInput

f32 = np.float32
NEXT = np.nextafter(f32(1), f32(2))
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def compared(formula, inputs, got, profile=PORTABLE):
    named = {str(number): np.asarray(each) for number, each in enumerate(inputs)}
    graph, arithmetic = traced(formula, named), Bounded(profile)
    dtype = graph.steps[-1].dtype
    expected = arithmetic.store(evaluate(graph, arithmetic, named)["out"], dtype)
    return against_bound(np.array(got, expected.value.dtype, ndmin=1), expected, dtype)


def outcome(formula, inputs, got):
    comparison = compared(formula, inputs, got)
    return "fail" if comparison.fails else "pass" if comparison.all_decided else "undecided"


@pytest.mark.parametrize(
    ("formula", "x", "outcomes"),
    [
        (lambda x: x > 1, [NEXT], {True: "pass", False: "fail"}),
        (lambda x: x * 3 > 3, [NEXT], {True: "pass", False: "pass"}),
        (lambda x: x * 3 > 3, [1.001], {True: "pass", False: "fail"}),
        (lambda x: x * 3 == 3, [NEXT], {True: "pass", False: "pass"}),
        (lambda x: x * 3 != 3, [2], {True: "pass", False: "fail"}),
        (lambda x: v.floor(x / 0.1), [0.3], {2: "pass", 3: "pass", 2.5: "fail", 4: "fail"}),
        (lambda x: (x * 3).astype("int8"), [1], {2: "pass", 3: "pass", 4: "fail"}),
        (lambda x: x.astype("int8"), [300], {44: "undecided", 127: "undecided"}),
        (lambda x: v.where(x * 3 > 3, 5.0, -5.0), [1], {5: "pass", -5: "pass", 0: "fail"}),
        (lambda x: v.sum(x * 3 > 3), [1, 1, 2, 0], {0: "fail", 1: "pass", 3: "pass", 4: "fail"}),
        (v.argmax, [0, 1, 0, 1], {1: "pass", 3: "fail"}),
        (v.argmax, [1e-40, 1, 0, 1], {1: "pass", 3: "fail"}),
        (lambda x: v.argmax(x * 3), [0, 1, 0, NEXT], {1: "pass", 3: "pass", 2: "fail"}),
        (
            lambda x: v.argmax(x * 3).astype("uint32"),
            [1, 0, NEXT],
            {0: "pass", 2: "pass", 1: "fail"},
        ),
        (lambda x: v.argmax(x * 3), [1, 1, 1], {0: "undecided", 2: "undecided"}),
        (v.argmax, [0, np.nan], {0: "undecided"}),
        (
            lambda x: v.top_k(x * 3, 2)[1],
            [1, 0, 5, NEXT],
            {(2, 0): "pass", (2, 3): "pass", (2, 1): "fail", (3, 2): "fail"},
        ),
        (lambda x: x[v.argmax(x * 3)], [1, NEXT], {1: "undecided"}),
        (lambda x: x.astype("int32") // 0, [1], {0: "undecided"}),
        (lambda x: 1 << x.astype("int32"), [32], {1: "undecided"}),
        (lambda x: x.astype("float8_e4m3fn"), [1000], {448: "undecided", np.nan: "undecided"}),
        (lambda x: x.astype("float8_e4m3fn") * 3, [1.1], {3.375: "pass", 3: "fail"}),
    ],
)
def test_only_a_close_call_admits_either_outcome(formula, x, outcomes):
    assert {got: outcome(formula, [f32(x)], got) for got in outcomes} == outcomes


def test_int64_is_exact_past_float64():
    big = np.array([2**62 + 1])
    assert [outcome(lambda x: x + 1, [big], big + step) for step in (1, 0)] == ["pass", "fail"]


def test_updates_that_meet_may_land_in_any_order():
    inputs = f32([0, 0]), np.array([1, 1]), f32([5, 7])
    outcomes = [outcome(v.scatter, inputs, [0, got]) for got in (5, 7, 12, 0)]
    assert outcomes == ["pass", "pass", "fail", "fail"]


def test_an_index_out_of_range_is_bad_input():
    with pytest.raises(InvalidInput, match="an index is 2, and must lie among the 2"):
        outcome(v.take, [f32([1, 2]), [0, 2]], [1, 2])


def test_an_op_never_leaves_its_range():
    x = f32([-30, 30])
    assert check("Sigmoid", x, f32([0, 1])).ok
    assert not check("Sigmoid", x, f32([-6e-8, 1])).ok
    assert not check("Sigmoid", x, f32([0, 1 + 3e-6])).ok
    assert not check("Softmax", f32([-200, 0]), f32([-1e-39, 1])).ok


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("masked", ["lowest", "infinite", "twice"])
def test_a_masked_softmax_is_decided(dtype, masked):
    def formula(x, mask):
        scores = v.may_round_to(x * 1.7 + mask, dtype)
        return v.softmax(scores + mask if masked == "twice" else scores)

    x, keep = normal(8, 32, dtype=dtype), np.tri(8, 32, dtype=bool)
    mask = np.where(keep, 0, -np.inf if masked == "infinite" else np.finfo(dtype).min).astype(dtype)
    weights = np.exp(x.astype(f32) * f32(1.7)) * keep
    right = (weights / weights.sum(1, keepdims=True)).astype(dtype)
    assert outcome(formula, [x, mask], right) == "pass"
    for wrong in (np.where(keep, right, 1e-3), np.where(keep, right, np.nan), right * 1.1):
        assert outcome(formula, [x, mask], wrong) == "fail"


def test_an_overflow_that_matters_decides_nothing():
    for got in (0, 1, np.nan):
        assert outcome(lambda x: x / v.sqrt(x * x), [f32([1e30])], got) == "undecided"


@pytest.mark.parametrize(
    "then",
    [
        lambda y: y.T,
        lambda y: y.reshape(-1)[::-1],
        lambda y: y.T @ y,
        lambda y: v.sum(y, 0),
        lambda y: v.cumsum(y, 0),
        lambda y: v.where(y > -9, y, 0),
        lambda y: v.concat([y, y])[[0]],
    ],
)
def test_doubt_travels_with_the_value(then):
    def formula(x):
        return then(1 / (x + 1024 - 1024))  # In the first row, the divisor is lost in its error.

    x = {"x": f32([[2e-4, 2e-4], [1, 2]])}
    value = evaluate(traced(formula, x), Plain(), x)["out"]
    assert outcome(formula, x.values(), value) == "undecided"
    assert (
        outcome(
            formula, [x["x"] + 1], evaluate(traced(formula, x), Plain(), {"x": x["x"] + 1})["out"]
        )
        == "pass"
    )


UNARY = [
    v.exp, v.log, v.sqrt, v.rsqrt, v.tanh, v.sigmoid, v.erf, v.square, v.abs, v.floor, v.sin,
    v.negative, v.cumsum, v.sort, v.softmax, lambda x: x - v.max(x), lambda x: x**1.5,
    lambda x: v.may_round_to(x, "float16", written=True), lambda x: v.round_to(x, "bfloat16"),
    lambda x: v.argsort(x) * 1.0, lambda x: x.astype("int32") // 3 * 1.0,
]  # fmt: skip
BINARY = [
    v.add, v.subtract, v.multiply, v.divide, v.maximum, v.minimum, v.power,
    lambda a, b: v.where(a < b, a, b * 3), lambda a, b: (a == b) * 1.0,
]  # fmt: skip
awkward = st.floats(width=32) | st.floats(-20, 20, width=32) | st.sampled_from(f32([1, NEXT, 0]))


@pytest.mark.parametrize("last", range(len(UNARY)))
@given(
    steps=st.lists(
        st.tuples(*map(st.sampled_from, (UNARY, BINARY, [False, True]))), min_size=1, max_size=3
    ),
    inputs=st.tuples(*[arrays(f32, 8, elements=awkward)] * 2),
)
def test_no_formula_rejects_its_own_evaluation_in_float32(last, steps, inputs):
    def formula(a, b):
        for unary, binary, swap in steps:
            a = binary(b, unary(a)) if swap else binary(unary(a), b)
        return UNARY[last](a).astype("float32")

    named = dict(enumerate(inputs))
    got = evaluate(traced(formula, named), Plain("float32"), named)["out"]
    for profile in (PORTABLE, STRICT):
        assert not compared(formula, inputs, got, profile).fails
