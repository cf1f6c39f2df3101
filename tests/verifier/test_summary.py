"""Failures by cause, coverage, and how much of them the terminal shows."""

from collections import Counter

import numpy as np
import pytest
from builders import normal

from opgauge import check
from opgauge.cases.selection import Selection
from opgauge.reports.causes import group_failures
from opgauge.reports.coverage import coverage
from opgauge.reports.summary import coverage_lines, failure_lines, headline
from opgauge.reports.text import details
from opgauge.results import OutputResult, Result


def result(status, reason="", shape=(2, 3), output=(), **more):
    outputs = [OutputResult(name="Y", elements=np.prod(shape), **dict(output))]
    about = {"op": "a.Op", "case": str(shape), "backend": "b", "dtype": "float32"} | more
    return Result(status=status, reason=reason, shapes={"X": shape}, outputs=outputs, **about)


def mismatch(*diagnosis, **more):
    return result(
        "fail", "Y: wrong", output={"failed": ["derived"], "diagnosis": diagnosis}, **more
    )


def test_failures_are_grouped_by_cause():
    groups = group_failures(
        [
            mismatch("matches a slip; this op differs", shape=(9, 9)),
            mismatch("matches a blunder or a slip", shape=(1, 2)),
            mismatch("the errors are everywhere", "matches a slip"),
            result("error", "ValueError: shapes (2,3) (3,) (at k.py:4)"),
            result("error", "ValueError: shapes (5,1,70) (70,) (at k.py:4)"),
            result("error", "ValueError: shapes (2,3) (3,) (at k.py:9)"),
            mismatch(),
            mismatch(backend="other"),
            mismatch(expected_failure="known"),
            result("pass"),
        ]
    )
    assert [len(group.results) for group in groups] == [3, 2, 1, 1, 1]
    assert (groups[0].cause, groups[0].smallest.case) == ("Op matches a slip", "(1, 2)")


def test_a_hazard_heads_the_failures_that_it_explains():
    said = ["the sanitizer says: race at k.wgsl:5 and k.wgsl:9: invocation 1 reads it"]
    explained, other = group_failures([mismatch(notes=said), mismatch(notes=said), mismatch()])
    assert headline(explained).endswith(": Op gives wrong values: race at k.wgsl:5 and k.wgsl:9")
    assert other.cause.endswith("no known bug")


def test_a_looser_precision_is_not_offered_without_the_failures_that_it_leaves():
    def failing(size, **output):
        return result("fail", "Y: wrong", (size,), {"failed": ["derived"]} | output)

    excused, wrong = failing(1, passes_with={"profile": "portable"}), failing(2, tried=["tf32"])
    caution = "    caution: this op has 1 failure that no choice of precision explains"
    assert caution in failure_lines(group_failures([excused, wrong]), every=False)
    assert [group_failures([each])[0].remarks for each in (excused, wrong)] == [[], []]


def test_a_mistake_in_a_launch_file_is_in_its_heading():
    reason = "a/l.toml: when: in 'shapes.X[1:] > 7': it is wrong in 3 ways"
    [group] = group_failures([result("error", reason)])
    assert headline(group) == "1 error on b: a/l.toml: when: it is wrong in 3 ways"


def test_a_line_about_several_outputs_is_said_once():
    def failing(name, *diagnosis, **more):
        about = {"elements": 9, "status": "fail", "failed": ["noise"], "tried": ["tf32"]}
        return OutputResult(name=name, diagnosis=diagnosis, **about, **more)

    right = OutputResult(name="y", elements=9, status="pass", resolution=0.01)
    outputs = [right, failing("a", "same", undecided=1), failing("b", "same"), failing("c", "own")]
    assert details(outputs) == [
        "diagnosis: same (a, b)",
        "precision: none of these explains it: tf32",
        "1 of 9 undecided in a",
        "diagnosis: own (c)",
        "outputs that pass: y",
    ]
    assert details([right, right]) == ["y is judged to a relative error of 0.01"] * 2


def test_only_the_largest_groups_are_shown():
    groups = group_failures([result("error", f"E{n}", replay="verify") for n in range(200)])
    brief, whole = (list(failure_lines(groups, every)) for every in (False, True))
    assert len(brief) < 45
    assert f"-v shows {200 - brief.count('    replay: verify')} more groups" in brief[-2]
    assert whole.count("    replay: verify") == 200


def test_coverage_counts_only_what_was_judged():
    results = [
        result("pass", shape=(70, 5), attrs={"axis": 1}, unchecked=["Mean"], unguarded=["Y"]),
        result("pass", output={"undecided": 1}, notes=["not deterministic"], expected_failure="x"),
        mismatch(shape=(2, 99), dtype="float16", attrs={"axis": -1}),
        result("pass", shape=(0, 500), dtype="bfloat16", attrs={"axis": 0}),
        result("error", "crashed", shape=(900, 900)),
        result("inapplicable", "X takes 1,000 bytes", shape=(800, 800)),
        result("inapplicable", "X takes 20 bytes"),
        result("skip", "subnormal"),
    ]
    assert list(coverage_lines(coverage(results), every=False)) == [
        "judged: Op in float32 (2), float16 (1)",
        "layouts: contiguous (3)",
        "attributes: axis -1, 1",
        "largest inputs: 350 elements, 70 rows, 99 columns",
        "not judged (2): X takes 1,000 bytes, and the like",
        "not judged (1): subnormal",
        "passed with a note (1): unchecked outputs; Op/(70, 5)",
        "passed with a note (1): unguarded buffers; Op/(70, 5)",
        "passed with a note (1): listed as an expected failure; Op/(2, 3)",
        "passed with a note (1): undecided elements; Op/(2, 3)",
        "passed with a note (1): not deterministic; Op/(2, 3)",
    ]


KERNEL = """
import numpy as np

def kernel(x, scale, bias=None, *, axis, epsilon):
    axes, dtype, x = tuple(range(axis % x.ndim, x.ndim)), x.dtype, x.astype("float64")
    mean = x.mean(axes, keepdims=True)
    inverse = 1 / np.sqrt(x.var(axes, keepdims=True) + epsilon)
    y = (x - mean) * inverse * scale.astype("float64") + (0 if bias is None else bias)
    return y.astype(dtype), mean.astype("float32"), inverse.astype("float32")
"""


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("x.var(axes,", "x.var(axes, ddof=1,"), ("(x - mean)", "x"), ("y.astype(dtype)", "y")],
)
def test_one_bug_fits_a_screen(verify, tmp_path, right, wrong):
    (tmp_path / "mine.py").write_text("import warnings; warnings.simplefilter('ignore')")
    with (tmp_path / "mine.py").open("a") as file:
        file.write(KERNEL.replace(right, wrong))
    small = ["--dim=width=6,33", "--dim=rows=3", "--attr=axis=-1", "--dtype=float32"]
    done = verify("--backend=mine.py:kernel", "--op=LayerNormalization", *small)
    assert Counter(done.statuses.values())["fail"] >= 100
    assert len((done.stdout + done.stderr).splitlines()) < 60
    assert "smallest: " in done.stdout and "replay: " in done.stdout


def test_the_sample_is_small_steady_and_spans_the_dtypes():
    whole, first, second = (
        Selection(op="Softmax", suites=["edge"], sampled=sampled).load().cases
        for sampled in (False, True, True)
    )
    names = [case.name for case in first]
    assert names == [case.name for case in second]
    assert set(names) < {case.name for case in whole} and len(names) < len(whole) / 5
    assert {case.call.dtype for case in first} == {case.call.dtype for case in whole}


def test_a_wrong_product_of_nothing_is_diagnosed():
    verdict = check("MatMul", [normal(3, 0), normal(0, 4)], normal(3, 4))
    assert (verdict.status, verdict.outputs[0].diagnosis) == ("fail", ["the errors are everywhere"])


def test_a_fault_in_diagnosis_does_not_cost_the_verdict(monkeypatch):
    monkeypatch.setattr("opgauge.judge.diagnosis._which_bug", lambda *_: 1 / 0)
    verdict = check("Tanh", normal(3, 4), normal(3, 4))
    assert verdict.status == "fail"
    assert verdict.outputs[0].diagnosis[-1].startswith("left unfinished by ZeroDivisionError")


def test_the_summary_says_which_sizes_fail(verify, tmp_path):
    wrapped = KERNEL.replace("scale.astype", "scale[np.arange(len(scale)) % 32].astype")
    (tmp_path / "mine.py").write_text(wrapped)
    some = ["--suite=edge", "-k", "edge_width_", "--dtype=float32"]
    done = verify("--backend=mine.py:kernel", "--op=LayerNormalization", *some)
    assert "    pattern: shapes.X[-1] > 32 in all of these, and in none of the " in done.stdout


def test_an_absent_tensor_is_not_called_unknown(verify):
    done = verify("--backend=numpy", "--op=LayerNormalization", "--when=shapes.B == [2]")
    assert "B is optional, and this case has none; test has(B) first" in done.stdout + done.stderr
