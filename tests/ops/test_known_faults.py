"""ONNX Runtime is a witness to a formula only on the cases that no known fault excuses."""

from fnmatch import fnmatchcase

import numpy as np
import pytest
from builders import make_case, tensor
from known_faults import FILES, saturation

from opgauge.backends.interface import BackendSpec
from opgauge.backends.python.function import FunctionBackend
from opgauge.run.in_process import InProcess
from opgauge.run.runner import Settings, run_case
from opgauge.run.waivers import Waivers


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_none_excuses_every_case_of_an_op(path):
    for each in Waivers.read(path).failure:
        assert not fnmatchcase("edge_ordinary_f32", each.case.rpartition("/")[2]), each.case


def saturating(A, B):
    products = A.astype("int32")[:, :, None] * B
    pairs = products[:, ::2] + products[:, 1::2]
    return pairs.clip(-(2**15), 2**15 - 1).sum(1, "int32")


@pytest.mark.parametrize(
    ("kernel", "is_excused"),
    [
        (saturating, True),
        (lambda A, B: saturating(A, B) + 1, False),
        (lambda A, B: A.astype("int32") @ np.maximum(B, -64), False),
    ],
    ids=["alone", "with another bug", "another bug in large weights"],
)
def test_saturated_pairs_fail_and_nothing_else_is_taken_for_them(kernel, is_excused):
    inputs = {
        "A": tensor((8, 64), "uint8", dist="uniform", min=0, max=255),
        "B": tensor((64, 8), "int8", dist="uniform", min=-128, max=127),
    }
    case = make_case("MatMulInteger", inputs)
    worker = InProcess(FunctionBackend(BackendSpec("test:kernel"), kernel))
    assert run_case(case, worker, Settings()).status == "fail"
    assert bool(saturation(case, worker)) == is_excused
