"""What each bundled op must have, tried on a few cases. benchmarks/suites.py runs them all."""

import json
import runpy
from functools import cache
from itertools import islice
from pathlib import Path
from random import Random

import known_faults
import numpy as np
import pytest
from onnx import defs, helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from opgauge import assert_correct
from opgauge.backends.interface import BackendSpec
from opgauge.backends.numpy.registry import own_kernels
from opgauge.cases.factors import FORM, T
from opgauge.cases.fuzz import Sample
from opgauge.cases.loading import cases_of, parse
from opgauge.cases.sifting import can_decide
from opgauge.cases.steering import Steering
from opgauge.cases.suites import MIXED, Suites
from opgauge.manual.page import small_point
from opgauge.reference.ir.evaluation import evaluate
from opgauge.reference.numerics.plain import Plain
from opgauge.reference.ops.op import exact_outputs, graph_of
from opgauge.reference.ops.registry import every_op, find
from opgauge.run import session
from opgauge.spec.attributes import is_required
from opgauge.spec.formats import FORMATS

WITHOUT_ONNX_RUNTIME = {
    "BiasAdd": "test_every_op",
    "BiasSoftmax": "test_reductions",
    "BiasSplitGelu": "test_every_op",
    "GemmFastGelu": "test_convolution",
    "GroupNorm": "test_reductions",
    "MulMat": "test_quantised",
    "SkipGroupNorm": "test_reductions",
    "SwiGLU": "test_every_op",
}
"""The ops whose peer is PyTorch or gguf, and the file that compares them."""
every = pytest.mark.parametrize("op", every_op(), ids=lambda op: op.id)


@pytest.fixture(scope="module")
def workers():
    with session.started([BackendSpec("numpy"), BackendSpec("onnxruntime")]) as (started, _):
        yield started


@cache
def schemas():
    """The latest of each op, from onnx or else from ONNX Runtime."""
    by_age = sorted(get_all_operator_schema(), key=lambda each: each.since_version)
    return {f"{s.domain or 'ai.onnx'}.{s.name}": s for s in (*by_age, *defs.get_all_schemas())}


@every
def test_its_cases_are_named_saved_and_passed(op, workers):
    suites = Suites(op, Steering())
    space, random = suites.space, Random(0)
    assert set(space.levels[FORM]) == set(space.factors.forms), "a form has no valid call"
    assert set(space.levels[T]) == set(space.factors.levels[T]), "a dtype has no valid call"
    cases = list(islice(suites.covering(), 4))
    for form in random.sample(space.levels[FORM], min(3, len(space.levels[FORM]))):
        point = next(space.having({FORM: form}, random))
        cases += [point.case(form)] * can_decide(point)

    again = suites.named("edge", cases[0].name)
    assert cases[0].name.startswith(MIXED)
    np.testing.assert_equal(*(_bytes(each.make_inputs()) for each in (again, cases[0])))

    point = space.anchor
    saved = Sample(space, point, point.case().make_inputs(), "saved").as_fixture()
    [loaded] = cases_of(parse(json.loads(json.dumps(saved))), Path("test.json"), op, True)
    assert loaded.call.tensors == point.call.tensors
    assert loaded.call.attrs == point.call.attrs

    results = list(known_faults.run([*cases, loaded], workers))
    assert not [(each.backend, each.case, each.reason) for each in results if each.is_bad]
    assert sum(r.status == "pass" for r in results if r.backend == "numpy") > len(cases) // 2
    by_onnx = op.id not in own_kernels() or any(
        each.backend == "onnxruntime" and each.status == "pass" for each in results
    )
    assert op.has_peer == (by_onnx or op.name in WITHOUT_ONNX_RUNTIME), "the index of ops is wrong"


@pytest.mark.parametrize(
    "name", [name for name, file in WITHOUT_ONNX_RUNTIME.items() if file == "test_every_op"]
)
def test_pytorch_agrees(name, torch):
    kernel = runpy.run_path(str(Path(__file__).parents[1] / "torch_kernels.py"))[name]
    case = small_point(find(name)).case()
    inputs = case.make_inputs()
    output = kernel(*map(torch.from_numpy, inputs.values()), **case.call.attrs)
    assert_correct(name, inputs, output, case.call.attrs)


@every
def test_mpmath_agrees_with_float64(op):
    case = small_point(op).case()
    inputs = case.make_inputs()
    with np.errstate(all="ignore"):
        plain = evaluate(graph_of(case.call), Plain(), inputs)
    for name, exact in exact_outputs(case.call, inputs).items():
        dtype = float if case.call.outputs[name].dtype in FORMATS else exact.dtype
        values = plain[name].reshape(exact.shape)
        np.testing.assert_allclose(exact.astype(dtype), values, 1e-9, 1e-12)


@pytest.mark.parametrize(
    "op",
    [op for op in every_op() if op.id in schemas() and op.follows_schema],
    ids=lambda op: op.id,
)
def test_its_signature_agrees_with_the_schema(op):
    """A schema's input may be an attribute here. What the page says is left out may be missing."""
    schema, attrs = schemas()[op.id], {attr.name.lower(): attr for attr in op.attrs}
    for ours, theirs in ((op.inputs, schema.inputs), (op.outputs, schema.outputs)):
        if any(each.option.name == "Variadic" for each in theirs):
            continue
        places = [
            next((n for n, each in enumerate(theirs) if each.name in tensor.spellings), None)
            for tensor in ours
        ]
        known = [place for place in places if place is not None]
        assert known == sorted(known), "the tensors are in another order"
        for formal in (each for n, each in enumerate(theirs) if n not in known):
            assert formal.name.lower() in attrs or f"`{formal.name}`" in op.notes, formal.name
    for name, formal in schema.attributes.items():
        if (attr := attrs.get(name.lower())) is None:
            assert f"`{name}`" in op.notes, name
        elif getattr(formal, "default_value", None) and formal.default_value.type:
            default = helper.get_attribute_value(formal.default_value)
            default = default.decode() if isinstance(default, bytes) else default
            if not (getattr(attr, "rival", None) or is_required(attr) or attr.default is None):
                assert np.ravel(attr.default).tolist() == pytest.approx(np.ravel(default).tolist())


def _bytes(arrays):
    return {name: array.tobytes() for name, array in arrays.items()}
