"""Cases for signatures unlike any bundled op's."""

from itertools import islice

import numpy as np
import pytest

from opgauge.cases.fuzz import samples
from opgauge.cases.selection import Selection
from opgauge.cases.space import Space
from opgauge.define import (
    Broadcasts,
    BroadcastsTo,
    Dims,
    Form,
    Int,
    Irregular,
    Signature,
    Tensor,
    define,
)
from opgauge.define import vocabulary as v
from opgauge.reference.ops.registry import find
from opgauge.spec.errors import BadDefinition

pytestmark = pytest.mark.usefixtures("own_ops")
ROW, ANY = Dims("... C"), Broadcasts()
X, Y = Tensor("X", ROW), Tensor("Y", ROW)


def suite(formula, inputs, outputs=(Y,), forms=(), sizes=None, **more):
    signature = Signature("test.Mine", inputs=tuple(inputs), outputs=tuple(outputs), **more)
    define(signature, forms=forms, sizes=sizes)(formula)
    cases = Selection(op="test.Mine", suites=["edge"]).load().cases
    assert len(cases) > 150
    assert len(list(islice(samples(Space(find("test.Mine")), 0), 20))) == 20
    return [case for case in cases if case.call.nbytes < 1 << 21 and not case.call.is_empty]


def values(cases, name):
    given = (case.make_inputs()[name] for case in cases if name in case.call.inputs)
    return np.concatenate([each.astype("float64").ravel() for each in given])


def test_a_fixed_dtype():
    cases = suite(lambda x, w: x * w, [X, Tensor("W", Dims("C"), "scale", dtype="float16")])
    assert {(case.call.dtype, case.call.inputs["W"].dtype) for case in cases} == {
        (dtype, "float16") for dtype in ("float32", "float16", "bfloat16")
    }


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "float8_e4m3fn", "bfloat16"])
def test_an_op_of_one_dtype(dtype):
    cases = suite(lambda x, z: v.maximum(x, z), [X, Tensor("Z", ROW)], dtypes=(dtype,))
    assert {case.call.dtype for case in cases} == {dtype}
    assert len(np.unique(values(cases[::10], "X"))) > 100
    assert any(case.name.startswith("edge_width_129_f32_but_") for case in cases)


def test_booleans_that_broadcast():
    inputs = [Tensor("C", ANY, "mask", dtype="bool"), Tensor("A", ANY), Tensor("B", ANY)]
    cases = suite(v.where, inputs, [Tensor("Y", ANY)])
    assert 0.2 < values(cases[::10], "C").mean() < 0.8
    for name in "CAB":
        assert any(case.call.inputs[name].size < case.call.outputs["Y"].size for case in cases)


def test_an_index_of_ones_own():
    inputs = [Tensor("table", Dims("V C")), Tensor("ids", Dims("..."), "index")]
    ids = values(suite(v.take, inputs), "ids")
    assert (ids.min(), ids.max() > 65_535) == (0, True)


def test_a_range_that_is_given():
    inputs = [X, Tensor("length", Dims("... 1"), "index", within=(1, "C+1"), dtype="int32")]
    cases = suite(lambda x, n: v.where(v.arange(x.shape[-1]) < n, x, 0), inputs)
    for case in cases[::10]:
        lengths = case.make_inputs()["length"]
        assert 1 <= lengths.min() <= lengths.max() <= case.call.dims["C"]
        assert case.call.views or lengths.max() == case.call.dims["C"]


def test_positive_inputs_and_statistics():
    inputs = [Tensor("P", ROW, "positive"), Tensor("rstd", Dims("... 1"), "statistic")]
    cases = suite(lambda p, rstd: v.log(p) * rstd, inputs)[::5]
    assert min(values(cases, "P").min(), values(cases, "rstd").min()) > 0


def test_an_additive_mask():
    def formula(x, mask):
        weights = v.exp(x + mask - v.max(x + mask, -1))
        return weights / v.sum(weights, -1)

    cases = suite(formula, [X, Tensor("mask", BroadcastsTo("X"), "mask")])
    assert {-np.inf, np.finfo("float32").min, -65504, 0} <= set(np.unique(values(cases, "mask")))


def test_forms_and_sizes():
    forms = [Form("a", {"X": "B H D"}, {"heads": "H"}), Form("b", {"X": "B H*D"}, {"heads": "H"})]
    cases = suite(
        lambda x, *, heads: v.mean(x.reshape(x.shape[0], heads, -1), -1),
        [Tensor("X", Irregular())],
        [Tensor("Y", Irregular())],
        forms,
        sizes={"D": [64, 128]},
        attrs=(Int("heads"),),
    )
    seen = {
        (len(c.call.inputs["X"].shape), c.call.inputs["X"].size // c.call.outputs["Y"].size)
        for c in cases
    }
    assert seen == {(2, 64), (2, 128), (3, 64), (3, 128)}


def refuses(x):
    v.require(False, "nothing suits it")


@pytest.mark.parametrize(
    ("formula", "x", "more", "message"),
    [
        (refuses, X, {}, "no valid call of Mine was found: nothing suits it"),
        (lambda x: x.oops, X, {}, "the formula of Mine fails"),
        (abs, Tensor("X", Irregular()), {}, "only in words"),
        (abs, X, {"forms": [Form("a", {"Z": "C"})]}, "unknown input 'Z'"),
        (abs, X, {"sizes": {"D": [4]}}, "unknown dimension 'D'"),
    ],
)
def test_a_bad_definition_is_one_clear_error(formula, x, more, message):
    with pytest.raises(BadDefinition, match=message):
        suite(formula, [x], **more)
