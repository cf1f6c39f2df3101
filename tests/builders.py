"""Small fixtures and calls for tests."""

import hashlib
import json
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np

from opgauge.backends.interface import BackendSpec
from opgauge.backends.python.function import FunctionBackend
from opgauge.cases.case import resolve
from opgauge.cases.loading import parse
from opgauge.cases.selection import Selection
from opgauge.cases.steering import Steering
from opgauge.cases.suites import Suites
from opgauge.reference.ops.registry import find
from opgauge.run.in_process import InProcess
from opgauge.run.runner import Settings, run_case
from opgauge.spec.views import view_of

# An unpublished generator, and stash_type 10.
UNSUPPORTED_PUBLIC_CASES = [
    "batch2_seq3_head4",
    "onnx21_f32_stash_float16_rounding",
    "onnx23_f16_stash_float16_rounding",
]


def tensor(shape, dtype="float32", **more):
    return {"dtype": dtype, "shape": list(shape), **more}


def literal(values, dtype="float32"):
    array = np.asarray(values)
    return tensor(array.shape, dtype, data={"kind": "values", "values": array.ravel().tolist()})


def gated_add(name="case", shape=(2, 3), dtype="float32", **more):
    data, gate = tensor(shape, dtype), tensor((*shape[:-1], 1), dtype)
    return {"name": name, "inputs": {"X": data, "Y": dict(data), "gate": gate}, **more}


def layer_norm(name="case", shape=(2, 8), dtype="float32", **more):
    inputs = {"x": tensor(shape, dtype), "scale": tensor(shape[-1:], dtype)}
    return {"name": name, "inputs": inputs, **more}


def write_fixture(folder, op, *cases, name="test.json", **more):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({**({"op": op} if op else {}), "cases": cases, **more}))
    return path


def make_case(op, inputs, **more):
    [spec] = parse({"cases": [{"name": "case", "inputs": inputs, **more}]}).cases
    return resolve(spec, find(op), {})


def viewed(case, **layouts):
    views = {name: view_of(each, case.call.inputs[name].shape) for name, each in layouts.items()}
    return replace(case, call=replace(case.call, views=views))


def run_function(case, function, arrays="numpy"):
    return run_case(
        case,
        InProcess(FunctionBackend(BackendSpec("test:kernel", arrays=arrays), function)),
        Settings(),
    )


def normal(*shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@cache
def edge_suite(op):
    return Selection(op=op, suites=["edge"]).load().cases


def some_cases(op, count=25):
    """The directed cases and a few of the others. benchmarks/suites.py runs them all."""
    suites = Suites(find(op), Steering())
    others = [*islice(suites.covering(), count), *islice(suites.large(), 3)]
    return [*suites.directed("edge", lambda _: True), *others]


def one_in(count, cases, seed):
    """A steady share, by name. With another `seed` it is another share."""
    digests = (hashlib.sha256(f"{seed} {c.op_id} {c.name}".encode()).digest() for c in cases)
    return [case for case, digest in zip(cases, digests, strict=True) if digest[0] % count == 0]


def near_the_edge(random, expected, fused, format):
    """Outputs from well inside each limit of the noise test to well outside it."""
    value, allowance = expected.value, expected.bound
    draws = np.random.default_rng(random.randrange(1000))
    for _ in range(2):
        size = random.choice((-1, 1)) * format.ulp * 2 ** random.uniform(-8, 2)
        by_row = np.resize([1, -1], (*value.shape[:-1], 1))
        some = draws.random(value.shape) < 0.001
        yield fused * (1 + size)
        yield fused * (1 + format.ulp * random.uniform(0, 0.7) * by_row)
        yield fused * (1 + format.ulp * random.uniform(0, 2) * draws.standard_normal(value.shape))
        yield np.where(some, value + allowance * random.uniform(-1.5, 1.5), fused)
        smallest = abs(value) <= np.sort(abs(value), None)[2]
        yield np.where(smallest, value + allowance * random.uniform(0.9, 2), fused)
