import numpy as np
import pytest
from builders import gated_add, make_case, normal, run_function, tensor, viewed

from opgauge import check
from opgauge.backends.interface import BackendSpec
from opgauge.backends.python.arrays import ArrayKind, to_numpy
from opgauge.backends.python.function import FunctionBackend
from opgauge.run.arena import Arena


@pytest.fixture
def case():
    return make_case("GatedAdd", gated_add(shape=(4, 5))["inputs"])


def in_place(x, y, gate):
    x += y * gate
    return x


def with_a_scratch_input(x, y, gate):
    y *= gate
    x += y
    return x


def twice(x, y, gate):
    return in_place(in_place(x, y, gate), y, gate)


@pytest.mark.parametrize(
    ("kernel", "status", "reason"),
    [
        (in_place, "pass", ""),
        (lambda *inputs: in_place(*inputs)[None][0], "pass", ""),
        (lambda *inputs: in_place(*inputs) + 0, "fail", "input modified: the kernel wrote to X"),
        (with_a_scratch_input, "fail", "input modified: the kernel wrote to Y"),
        (twice, "fail", "20 of 20 elements mismatch"),
        (lambda x, y, gate: x, "fail", "20 of 20 elements mismatch"),
    ],
)
def test_only_an_input_that_is_returned_may_change(case, arrays, kernel, status, reason):
    result = run_function(case, kernel, arrays)
    assert (result.status, result.notes) == (status, [])
    assert reason in result.reason


def test_a_fused_add_and_norm_returns_both_its_inputs(arrays):
    def fused(x, residual, weight, *, epsilon):
        residual += x
        x[...] = residual / ((residual**2).mean(-1)[:, None] + epsilon) ** 0.5 * weight
        return x, None, None, residual

    inputs = {"input": tensor((3, 8)), "skip": tensor((3, 8)), "gamma": tensor((8,))}
    case = make_case(
        "SkipSimplifiedLayerNormalization", inputs, outputs={"input_skip_bias_sum": {}}
    )
    result = run_function(case, fused, arrays)
    assert (result.status, len(result.outputs), result.notes) == ("pass", 2, [])


@pytest.mark.parametrize("layout", ["transposed", "padded", "strided", "offset", "broadcast"])
def test_in_place_on_a_view(case, arrays, layout):
    result = run_function(viewed(case, X=layout), in_place, arrays)
    assert result.status == "pass"
    assert result.layouts == ({} if layout == "broadcast" else {"X": layout})


def test_every_timed_run_starts_from_the_original_values(case, arrays):
    seen = set()

    def kernel(x, y, gate):
        seen.add(to_numpy(x).tobytes())
        return in_place(x, y, gate)

    with Arena.create(case.call) as arena:
        case.fill_inputs(arena.map()[0])
        backend = FunctionBackend(BackendSpec("test:kernel", arrays=arrays), kernel)
        assert len(backend.time(case.call, arena.buffers()).seconds) >= 3
        assert seen == {arena.map()[0]["X"].tobytes()} == {case.make_inputs()["X"].tobytes()}


def test_check_says_that_an_input_was_overwritten(arrays):
    pair, gate = map(ArrayKind.parse(arrays).convert, (normal(4, 10), normal(4, 1)))
    x, y = pair[:, ::2], pair[:, 1::2]
    original = x + 0
    output = in_place(x, y, gate)
    told = str(check("GatedAdd", [x, y, gate], output))
    assert "output shares memory with X, which the kernel probably overwrote: copy X" in told
    assert "with Y" not in told
    assert check("GatedAdd", [original, y, gate], output).ok
    assert "shares" not in str(check("GatedAdd", [x, y, gate], np.ones((4, 5), "float32")))
