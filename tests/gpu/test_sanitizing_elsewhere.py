"""The sanitizer's part in testing a launch file under pytest, and in fuzzing one."""

import json
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from builders import tensor, write_fixture
from hazards import SOFTMAX, changed, write

TOTAL = "let total = parts[0];"
STRAY = changed("i < 64u", "i <= 64u")
TESTS = """
import pytest

@pytest.mark.opgauge("Softmax", paths="test.json", kernel="launch.toml")
def test_marked(opgauge_case):
    if opgauge_case.case.name == "8":
        pytest.skip("the smallest, at which the search ends")
    opgauge_case.verify("wgpu")

@pytest.mark.opgauge("Softmax", paths="test.json")
def test_given(opgauge_case):
    opgauge_case.verify("wgpu", kernel="launch.toml")

@pytest.mark.opgauge("Softmax", paths="test.json", kernel="launch.toml")
def test_off(opgauge_case):
    opgauge_case.verify("wgpu", sanitize=False)
"""


@pytest.fixture
def run(tmp_path, wgpu):
    def run(shader, *args, tests=TESTS):
        write(tmp_path, shader)
        cases = [{"name": f"{n}", "inputs": {"input": tensor((3, n))}} for n in (8, 70, 200)]
        declined = {"name": "flat", "inputs": {"input": tensor((4,))}}
        write_fixture(tmp_path, "Softmax", *cases, declined)
        (tmp_path / "test_mine.py").write_text(tests)
        command = [sys.executable, "-m", "pytest", "-q", "--junit-xml=j.xml", *args]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        cases = ElementTree.parse(tmp_path / "j.xml").iter("testcase")
        done.failures = {c.get("name"): each.text for c in cases for each in c.findall("failure")}
        return done

    return run


@pytest.mark.parametrize("args", [[], ["-n2"]], ids=["alone", "xdist"])
def test_a_hazard_fails_the_same_tests_however_they_are_shared(run, args):
    done = run(STRAY, *args)
    assert done.failures.keys() == {
        *(f"test_marked[Softmax/{n}]" for n in (70, 200)),
        *(f"test_given[Softmax/{n}]" for n in (8, 70, 200)),
    }
    assert all("read out of bounds at" in each for each in done.failures.values())
    assert "test_marked, wgpu running launch.toml: sanitized 1 case" in done.stdout


def test_a_right_shader_passes_and_its_unreached_lines_are_named(run):
    done = run(changed(TOTAL, f"{TOTAL}\nif width == 0u {{ top = 0.0; }}"), "-k", "marked")
    assert done.returncode == 0 and "not sanitized" not in done.stdout
    assert "no sanitized case ran" in done.stdout and "kernel.wgsl:25" in done.stdout


def test_an_adapters_failure_points_to_the_race(run):
    done = run(changed("workgroupBarrier(); // 3", ""), "-k", "marked and 200")
    assert "the sanitizer says: race at" in done.failures["test_marked[Softmax/200]"]


GENERATED = """
import pytest

@pytest.mark.opgauge(
    suite="edge", when="shapes.input[0] == 2 and shapes.input[1] < 1000", kernel="launch.toml"
)
def test_it(opgauge_case):
    opgauge_case.verify("wgpu")
"""


def test_a_case_that_the_sanitizer_made_fails_the_first_test(run):
    shader = changed(TOTAL, f"{TOTAL} if width == 389u {{ parts[t] = 0.0; }}")
    [failure] = run(shader, "-x", tests=GENERATED).failures.values()
    assert "X[2, 389]" in failure and "race at" in failure


def test_fuzz_shrinks_and_saves_a_hazard(cli, tmp_path, wgpu):
    options = "fuzz", "--kernel", write(tmp_path, STRAY), "--count", 8
    done = cli(*options)
    assert done.returncode == 1
    assert "1 fail on sanitizer" in done.stdout and "read out of bounds at" in done.stdout
    [saved] = (tmp_path / "fuzz-failures").iterdir()
    assert json.loads(saved.read_text())["cases"][0]["inputs"]["X"]["shape"][0] == 1
    assert cli(*shlex.split(done.stdout.rpartition("replay: ")[2])).returncode == 1
    assert cli(*options, "--no-sanitize").returncode == 0
    write(tmp_path, SOFTMAX)
    assert (done := cli(*options)).returncode == 0 and "sanitized " in done.stdout
