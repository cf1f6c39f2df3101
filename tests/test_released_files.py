"""Files that a release stored open whole, and mean what they meant. Never regenerate them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

from opgauge.cases.case import fill
from opgauge.cases.loading import load
from opgauge.results import RunReport

RELEASED = Path(__file__).parent / "released/0.1.0"
DRAWN = "Drawn 乱数/1"


@pytest.fixture(autouse=True)
def stored(tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)


def exported(folder):
    for path in sorted(folder.glob("*/*")):
        with safe_open(path, "numpy") as file:
            yield path.relative_to(folder), file.metadata(), load_file(path)


def test_the_fixture_gives_the_same_tensors():
    loaded = load([RELEASED / "test.json"])
    then = {about["case"]: tensors for _, about, tensors in exported(RELEASED / "export")}
    assert (loaded.warnings, {case.name for case in loaded.cases}) == ([], then.keys())
    for case in loaded.cases:
        for name, array in case.make_inputs().items():
            assert array.tobytes() == then[case.name][f"input.{name}"].tobytes()
    declared = loaded.cases[0].declared["output"]
    fill(pinned := np.empty((2, 3), np.float32), declared.pinned)
    np.testing.assert_allclose(pinned, [[-0.7, -21.6, 0.1], [-3.3, 0.65, -2.5]], rtol=1e-6)
    assert declared.regenerated and declared.has_tolerance


def test_the_fixture_passes_and_regen_keeps_its_values(cli, verify, tmp_path):
    def values():
        cases = json.loads((tmp_path / "test.json").read_bytes())["cases"]
        return [case["outputs"]["output"].get("data") for case in cases]

    assert list(verify("test.json", "--backend", "numpy").statuses.values()) == ["pass"] * 4
    before = values()
    assert (cli("regen", "test.json").returncode, values()) == (0, before)


def test_the_launch_file_runs_its_shader(cli, verify, missing):
    if cli("devices").returncode:
        missing("there is no adapter")
    done = verify("test.json", "--kernel", "launch.toml", "--backend", "wgpu")
    assert done.returncode == 0
    assert list(done.statuses.values()) == ["pass", "pass", "inapplicable", "inapplicable"]


def test_the_results_get_the_same_verdicts_and_excuses(verify):
    done = verify("test.json", "--outputs", "results", "--expected-failures", "known.toml")
    assert done.statuses == {"pinned": "pass", DRAWN: "fail", "half": "pass", "brain": "pass"}
    excuses = {name: result["expected_failure"] for name, result in done.results.items()}
    assert excuses == dict.fromkeys(excuses) | {DRAWN: "One element is off, and one is NaN."}
    assert done.returncode == 0


def test_an_export_has_the_same_paths_and_values(cli, tmp_path):
    assert cli("export", "test.json", "--out", "now").returncode == 0
    pairs = zip(exported(RELEASED / "export"), exported(tmp_path / "now"), strict=True)
    for (old_path, old_about, old), (path, about, new) in pairs:
        assert (path, new.keys()) == (old_path, old.keys())
        assert old_about.items() <= about.items()
        np.testing.assert_allclose(new["expected.output"], old["expected.output"], rtol=1e-12)


def assert_holds(new, old):
    """Later versions may add keys."""
    if isinstance(old, dict):
        for key in old:
            assert_holds(new[key], old[key])
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == old


def test_the_report_loses_nothing(cli, tmp_path):
    report = RunReport.read(RELEASED / "report.json")
    assert_holds(json.loads(report.as_json()), json.loads((RELEASED / "report.json").read_bytes()))
    outcomes = {result.outcome for result in report.results}
    assert outcomes == {"pass", "fail", "expected failure", "error", "inapplicable"}
    [excused] = [result.outputs[0] for result in report.results if result.expected_failure]
    assert np.isnan(excused.worst.got) and excused.picture.cells == ["1713", "1181"]
    assert cli("report", "report.json").returncode == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "exit status 3" in page and "One element is off" in page
