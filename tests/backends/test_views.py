import inspect

import numpy as np
import pytest
from builders import gated_add, literal, make_case, run_function, tensor, viewed

from opgauge.backends.python.arrays import to_numpy
from opgauge.reports.coverage import coverage
from opgauge.reports.summary import coverage_lines
from opgauge.spec.views import LAYOUTS


@pytest.fixture
def case():
    return make_case("GatedAdd", gated_add(shape=(4, 5))["inputs"])


def flat(array, count=None):
    """What a kernel sees that takes a pointer and ignores the strides."""
    count = count or np.prod(array.shape)
    if isinstance(array, np.ndarray):
        return np.lib.stride_tricks.as_strided(array, (count,), (array.itemsize,))
    return array.as_strided((count,), (1,))


def right(x, y, gate):
    return x + y * gate


def by_pointer(x, y, gate):
    return right(flat(x).reshape(x.shape), y, gate)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_kernel_gets_a_real_view(case, arrays, layout):
    case, seen = viewed(case, X=layout), []

    def kernel(x, y, gate):
        seen.append(tuple(step // 4 for step in to_numpy(x).strides))
        return right(x, y, gate)

    result = run_function(case, kernel, arrays)
    assert (result.status, result.layouts, result.notes) == ("pass", {"X": layout}, [])
    assert set(seen) == {case.call.views["X"].strides}


@pytest.mark.parametrize("layout", ["transposed", "padded", "strided", "broadcast"])
def test_ignoring_strides_fails(case, arrays, layout):
    result = run_function(viewed(case, X=layout), by_pointer, arrays)
    assert result.status == "fail"
    assert result.reason.endswith("the derived bound; the same inputs pass when contiguous")
    assert np.isnan(result.outputs[0].worst.got) == (layout != "transposed")


def test_a_kernel_that_is_always_wrong_is_not_excused(case):
    result = run_function(viewed(case, X="padded"), lambda x, y, gate: x + y)
    assert result.status == "fail"
    assert "contiguous" not in result.reason


@pytest.mark.parametrize("error", [NotImplementedError, AssertionError, RuntimeError])
def test_refusing_a_view_is_fine_and_is_counted(case, error):
    def kernel(x, y, gate):
        y *= gate  # What a refused run did to the inputs must not last.
        if not x.flags.c_contiguous:
            raise error
        y += x
        return y

    refused, taken = (run_function(viewed(case, **{name: "padded"}), kernel) for name in "XY")
    assert (refused.status, refused.layouts, taken.status) == ("pass", {}, "pass")
    lines = list(coverage_lines(coverage([refused, taken]), every=False))
    assert "layouts: contiguous (1), padded (1)" in lines
    assert lines[-1].startswith("passed with a note (1): the kernel did not take a view")


def test_a_kernel_that_raises_on_any_layout_is_an_error(case):
    result = run_function(viewed(case, X="padded"), lambda x, y, gate: 1 / 0)
    assert (result.status, result.reason[:17]) == ("error", "ZeroDivisionError")


@pytest.mark.parametrize(
    ("place", "reason"), [(5, "write between the elements of X"), (23, "write past the end of X")]
)
def test_adding_to_a_gap_is_caught_though_nan_absorbs_it(case, arrays, place, reason):
    def kernel(x, y, gate):
        x += y * gate
        flat(x, place + 1)[place] += 1
        return x

    result = run_function(viewed(case, X="padded"), kernel, arrays)
    assert (result.status, result.reason[: len(reason)]) == ("fail", reason)


def test_a_stray_read_is_caught_though_max_drops_nan(case):
    def kernel(x, y, gate):
        return right(np.fmax(x, flat(x, 21)[20]), y, gate)

    assert run_function(case, kernel).reason.startswith("read outside an input")


def test_the_gaps_of_an_index_give_a_wrong_answer_and_no_excuse_to_raise():
    def kernel(x, cos, sin, ids):
        ids = flat(ids).reshape(ids.shape)
        (a, b), cos, sin = np.split(x, 2, -1), cos[ids][:, None], sin[ids][:, None]
        return np.concatenate([a * cos - b * sin, a * sin + b * cos], -1)

    inputs = {"X": tensor((1, 1, 3, 4)), "cos_cache": tensor((5, 2)), "sin_cache": tensor((5, 2))}
    case = make_case("RotaryEmbedding", inputs | {"position_ids": literal([[4, 0, 2]], "int64")})
    result = run_function(viewed(case, position_ids="strided"), kernel)
    assert result.reason.endswith("the same inputs pass when contiguous")


def test_the_default_suite_finds_a_kernel_that_ignores_strides(verify, tmp_path):
    functions = map(inspect.getsource, (flat, right, by_pointer))
    (tmp_path / "mine.py").write_text("\n".join(["import numpy as np", *functions]))
    args = ["--op=GatedAdd", "--dtype=float32", "--dim=C=5,8", "--dim=rows=3", "--backend"]
    done = verify(*args, "mine.py:right")
    assert done.returncode == 0
    assert {each for r in done.results.values() for each in r["layouts"].values()} == {*LAYOUTS}
    done = verify(*args, "mine.py:by_pointer")
    failed = [each for each in done.results.values() if each["status"] == "fail"]
    assert done.returncode == 1
    assert all(each["reason"].endswith("pass when contiguous") for each in failed)
    assert "GatedAdd gives wrong values on views, and right ones when contiguous" in done.stdout
