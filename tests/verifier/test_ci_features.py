import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from builders import gated_add, layer_norm, write_fixture
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

ODD_NAME = "<a & b>/../\x01"


@pytest.fixture
def mixed(tmp_path):
    """Arguments for a run that passes, fails, is inapplicable and fails again."""
    strict = {"shape": (4, 99), "tolerance": 0}
    cases = layer_norm("good"), layer_norm(ODD_NAME, **strict), layer_norm("int", dtype="int8")
    path = write_fixture(tmp_path, "LayerNormalization", *cases, layer_norm("bad", **strict))
    return [path, "--backend", "numpy"]


def test_junit(verify, tmp_path, mixed):
    verify(*mixed, "--junit", "out/junit.xml")
    [suite] = ElementTree.parse(tmp_path / "out/junit.xml").getroot()
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["4", "2", "1"]
    assert suite[1].get("name") == "<a & b>/../\\x01 [numpy]"
    assert "replay: verify" in suite[1].find("failure").text


def test_stopping_early_and_listing(verify, mixed):
    assert list(verify(*mixed, "-x").statuses.values()) == ["pass", "fail"]
    listed = verify(*mixed, "--list", "-k", "GOOD")
    assert (listed.stdout, listed.results) == ("ai.onnx.LayerNormalization/good\n", {})


def test_expected_failures(verify, tmp_path, mixed):
    def run(*entries):
        (tmp_path / "known.toml").write_text("".join(f"[[failure]]\n{each}\n" for each in entries))
        return verify(*mixed, "--expected-failures", "known.toml")

    odd, bad = 'case = "<*"\nreason = "one"', 'case = "LayerNormalization/bad"\nreason = "two"'
    assert run(odd).returncode == 1
    assert run(odd, bad + '\nbackend = "wgpu"').returncode == 1
    done = run(odd, bad, 'case = "good"\nreason = "three"')
    assert (done.returncode, done.statuses["bad"]) == (0, "fail")
    assert "2 expected failure, 1 unexpected pass" in done.stdout
    for entry in ('case = "bad"', 'case = "bad"\nreason = " "'):
        done = run(entry)
        assert done.returncode == 2
        assert "failure[0].reason" in done.stderr


def test_export_and_judge_outputs_from_elsewhere(cli, verify, tmp_path):
    names = [ODD_NAME, "wrong", "absent", "corrupt"]
    path = write_fixture(tmp_path, "GatedAdd", *map(gated_add, names))
    assert cli("export", path, "--out", "cases").returncode == 0
    (results := tmp_path / "results/com.microsoft.GatedAdd").mkdir(parents=True)
    for file in (tmp_path / "cases").glob("*/*.safetensors"):
        with safe_open(file, "numpy") as opened:
            metadata = opened.metadata()
        assert json.loads(metadata["outputs"]) == {"output": {"dtype": "float32", "shape": [2, 3]}}
        data = load_file(file)
        output = data["input.X"] + data["input.Y"] * data["input.gate"]
        assert (abs(output - data["expected.output"]) <= data["bound.output"]).all()
        save_file({"output": output + (metadata["case"] == "wrong")}, results / file.name)
    (results / "absent.safetensors").unlink()
    (results / "corrupt.safetensors").write_text("not tensors")
    done = verify(path, "--outputs", "results")
    assert list(done.statuses.values()) == ["pass", "fail", "inapplicable", "error"]


SUITE = """
import pytest

def right(x, y, gate):
    if x.dtype == "float16":
        raise NotImplementedError
    return x + y * gate

def wrong(x, y, gate):
    return x + y

@pytest.mark.opgauge("GatedAdd", paths="test.json", when="len(shapes.X) == 2")
@pytest.mark.parametrize("kernel", [right, wrong])
def test_kernel(opgauge_case, kernel):
    opgauge_case.verify(kernel)
"""


def run_pytest(folder, *args):
    command = [sys.executable, "-m", "pytest", "-q", *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def test_the_pytest_plugin_gives_one_test_for_each_case(tmp_path):
    cases = gated_add("single"), gated_add("half", dtype="float16"), gated_add("flat", (3,))
    write_fixture(tmp_path, "GatedAdd", *cases)
    (tmp_path / "test_mine.py").write_text(SUITE)
    output = run_pytest(tmp_path, "-n2")
    assert "2 failed, 1 passed, 1 skipped" in output
    assert "test_kernel[GatedAdd/single-wrong]" in output


def test_the_plugin_loads_nothing_in_other_projects(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\ndef test_it():\n"
        "    loaded = {name for name in sys.modules if name.startswith('opgauge')}\n"
        "    assert loaded == {'opgauge', 'opgauge.pytest_plugin'}\n"
    )
    assert "1 passed" in run_pytest(tmp_path)
