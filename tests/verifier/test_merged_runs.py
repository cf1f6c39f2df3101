"""Several backends or runs side by side: their labels, rows and ratios."""

import pytest
from builders import gated_add, write_fixture
from runs import bench_of, result, run_of, timed, write_page

from opgauge.reports.columns import aligned, columns_of
from opgauge.reports.page_data import page_data
from opgauge.reports.ratios import SideBySide


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        ({"accumulate": "float16"}, ["numpy, accumulate float32", "numpy, accumulate float16"]),
        ({"profile": "portable"}, ["numpy, profile platform", "numpy, profile portable"]),
        ({"tolerance": "derived"}, ["numpy, tolerance both", "numpy, tolerance derived"]),
        ({}, ["numpy (a.json)", "numpy (b.json)"]),
    ],
)
def test_labels_tell_runs_apart(settings, labels):
    failure = result("x", "error", reason="crashed")
    runs = {
        "a.json": run_of(failure, result("x", backend="wgpu")),
        "b.json": run_of(failure.model_copy(), **settings),
    }
    data = page_data(runs, columns_of(runs))
    assert data["columns"] == [labels[0], "wgpu", labels[1]]
    assert [each["title"] for each in data["causes"]] == [
        f"1 error on {n}: crashed" for n in labels
    ]


def test_only_the_same_case_shares_a_row():
    first = [result("x"), result("x"), result("x", op="com.microsoft.Relu")]
    rows = aligned([first, [result("x"), result("x", shapes={"X": [9]})]])
    assert [list(row) for row in rows] == [[0, 1], [0], [0], [1]]
    without_inputs = result("x", shapes={}, dtype=None)
    assert [list(row) for row in aligned([[result("x")], [without_inputs]])] == [[0, 1]]


def test_ratios_are_of_the_cases_that_both_timed():
    first = bench_of(timed("a", 80), timed("b", 10), timed("c", 100, spread=0.3), timed("d", 5))
    second = bench_of(
        timed("a", 10), timed("b", 20), timed("c", 100), timed("d", None), timed("e", 1)
    )
    assert list(SideBySide.of(columns_of({"old": first, "new": second})).lines()) == [
        "wgpu (new) is 1.59x as fast as wgpu (old), by the geometric mean of 3 cases",
        "  Relu/a: 8.00x as fast",
        "  Relu/b: 2.00x as slow",
        "  Relu/c: 1.00x as fast, within the spread",
    ]


def test_benchmarks_merge_from_files(cli, tmp_path):
    wrong = timed("b", None, "numpy", status="fail", reason="Y is wrong")
    reports = bench_of(timed("a", 30), timed("b", 1)), bench_of(timed("a", 10, "numpy"), wrong)
    page = write_page(cli, tmp_path, *reports)
    for part in ("3.00x as fast as wgpu", "IQR 2.0%", "middle half of the samples", "Y is wrong"):
        assert part in page


def test_the_two_kinds_do_not_mix(cli, tmp_path):
    before = write_page(cli, tmp_path, run_of(result("a")))
    (tmp_path / "b.json").write_text(bench_of(timed("a", 1)).as_json())
    done = cli("report", "b.json")
    assert done.returncode == 2 and "which is not a page of benchmarks" in done.stderr
    assert (tmp_path / "report.html").read_text("utf-8") == before
    done = cli("report", "a.json", "b.json")
    assert done.returncode == 2 and "a.json is from `verify` and b.json from `bench`" in done.stderr
    assert "the run was cut off" in (tmp_path / "report.html").read_text("utf-8")


def test_a_file_that_is_no_report(cli, tmp_path):
    done = cli("report", write_fixture(tmp_path, "GatedAdd", gated_add()))
    assert done.returncode == 2
    assert "test.json: not a report" in done.stderr
