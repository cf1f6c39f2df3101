import importlib.util
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from builders import gated_add, write_fixture
from shaders import GATED_ADD_LAUNCH, gated_add_shader

HEAD = """
import functools, sys, time
import numpy as np, pytest

cases = pytest.mark.opgauge("GatedAdd", paths="test.json")
one = pytest.mark.opgauge("GatedAdd", paths="test.json", k="matrix")

def right(x, y, gate):
    return x + y * gate
"""


@pytest.fixture
def run(tmp_path):
    """Runs a file of tests, and adds `problems`: the text of each one that did not pass."""

    def run(tests, *args):
        cases = gated_add("matrix"), gated_add("flat", (3,)), gated_add("empty", (0, 3))
        write_fixture(tmp_path, "GatedAdd", *cases)
        (tmp_path / "test_mine.py").write_text(HEAD + tests)
        command = [sys.executable, "-m", "pytest", "-q", "--junit-xml=j.xml", *args]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        done.problems = {
            case.get("name").partition("[")[0]: problem.text
            for case in ElementTree.parse(tmp_path / "j.xml").iter("testcase")
            for problem in [*case.findall("failure"), *case.findall("error")]
        }
        return done

    return run


UNJUDGED = """
def only_empty(x, y, gate):
    if x.size:
        raise NotImplementedError("too large")
    return x

def only_flat(x, y, gate):
    return right(x, y, gate) if x.ndim == 1 else only_empty(x, y, gate)

@cases
@pytest.mark.parametrize("kernel", [right, only_empty])
def test_beside(opgauge_case, kernel):
    opgauge_case.verify(kernel)

@cases
def test_some(opgauge_case):
    opgauge_case.verify(only_flat)

@one
def test_named(opgauge_case):
    opgauge_case.verify("test_mine.py:only_empty")

@cases
@pytest.mark.skip("there is no GPU")
def test_on_purpose(opgauge_case):
    opgauge_case.verify(only_empty)
"""


@pytest.mark.parametrize("args", [[], ["-n2"]], ids=["alone", "xdist"])
def test_a_function_that_judged_nothing_fails_the_session(run, args):
    done = run(UNJUDGED, *args)
    assert done.returncode == 1
    assert done.problems.keys() == {"test_beside", "test_named"}
    assert "no case was judged on test_mine:only_empty: too large (2); passed, but" in done.stdout


MARKED = """
@pytest.mark.opgauge("GatedAdd", paths="test.json", k="matrix", kernel="launch.toml")
@pytest.mark.parametrize("backend", ["sanitizer", "numpy"])
def test_it(opgauge_case, backend):
    opgauge_case.verify(backend)
"""


def test_a_wgsl_backend_runs_the_marks_launch_file(run, tmp_path):
    (tmp_path / "launch.toml").write_text(GATED_ADD_LAUNCH)
    (tmp_path / "kernel.wgsl").write_text(gated_add_shader("if i < p.count { out[i] = x[i]; }"))
    done = run(MARKED)
    assert "1 failed, 1 passed" in done.stdout
    assert "elements mismatch" in done.problems["test_it"]


MACHINES = """
import os

def fussy(x, y, gate):
    if os.environ["MACHINE"] == "old":
        raise NotImplementedError("no float16")
    return right(x, y, gate)

@cases
def test_it(opgauge_case):
    opgauge_case.verify("test_mine.py:fussy")
"""


@pytest.mark.parametrize(("dist", "status"), [("load", 0), ("each", 1)])
def test_machines_with_checkouts_of_their_own(run, tmp_path, tmp_path_factory, dist, status):
    """Under `load` they share the cases, so one that gets only declined ones has not failed."""
    gateways = []
    for name in ("new", "old"):
        checkout = tmp_path_factory.mktemp(name)
        for file in ("test.json", "test_mine.py"):
            (checkout / file).symlink_to(tmp_path / file)
        gateways.append(f"--tx=popen//id={name}//chdir={checkout}//env:MACHINE={name}")
    done = run(MACHINES, f"--dist={dist}", *gateways)
    assert done.returncode == status, done.stdout
    assert ("test_it on old: no case was judged" in done.stdout) == bool(status)


def test_so_does_a_mark_that_selects_nothing(run):
    done = run('@pytest.mark.opgauge("Tanh", when="1 > 2")\ndef test_it(opgauge_case): ...')
    assert done.returncode == 1
    assert "is false for every case" in done.problems["test_it"]


def test_and_so_does_an_op_that_exits(run, tmp_path):
    (tmp_path / "quits.py").write_text("raise SystemExit(0)")
    (info := tmp_path / "quits-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: quits\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[opgauge.ops]\nquits = quits\n")
    done = run("@cases\ndef test_it(opgauge_case): ...")
    assert done.returncode == 2
    assert "quits.py:1" in done.stdout


HELD = """
import helpers

SCALE = 1

def kernel(x, y, gate):
    return x + helpers.product(y, gate) * SCALE

def overflows(x, y, gate):
    return right(x, y, gate) + 1 / np.exp(np.full_like(x, 1000))

def overruns(x, y, gate, out):
    out[...] = right(x, y, gate)
    np.lib.stride_tricks.as_strided(out, (out.size + 1,), (4,))[-1] = 0

@one
def test_sound(opgauge_case):
    add = np.add
    for each in (kernel, lambda x, y, g: add(x, y * g), functools.partial(right), overflows):
        opgauge_case.verify(each)

@one
def test_constant(opgauge_case, monkeypatch):
    monkeypatch.setitem(globals(), "SCALE", 2)
    opgauge_case.verify(kernel)

@one
def test_helper(opgauge_case, monkeypatch):
    monkeypatch.setattr(helpers, "product", np.subtract)
    opgauge_case.verify(kernel)

@pytest.mark.opgauge("Softmax", k="edge_axis_0_f32", when="shapes.input[-1] > 1")
def test_bound_keyword(opgauge_case):
    softmax = lambda x, axis: np.exp(x) / np.exp(x).sum(axis, keepdims=True)
    opgauge_case.verify(functools.partial(softmax, axis=-1))

@one
def test_input(opgauge_case):
    opgauge_case.verify(lambda x, y, gate: np.add(x, y * gate, out=x).copy())

@one
def test_poison(opgauge_case):
    opgauge_case.verify(lambda x, y, gate, out: None)

@one
def test_guard(opgauge_case):
    opgauge_case.verify(overruns)

@one
def test_exit(opgauge_case):
    opgauge_case.verify(lambda *_: sys.exit(0))

@one
def test_hang(opgauge_case):
    opgauge_case.verify(lambda *_: time.sleep(1000 * (sys.platform != "win32") + 1), timeout=0.1)
"""


def test_what_the_test_holds_is_what_runs(run, tmp_path):
    (tmp_path / "helpers.py").write_text("def product(a, b):\n    return a * b")
    problems = run(HELD, "-Werror").problems
    expected = {
        "test_constant": "elements mismatch",
        "test_helper": "elements mismatch",
        "test_bound_keyword": "elements mismatch",
        "test_input": "input modified",
        "test_poison": "unwritten output",
        "test_guard": "write past the end",
        "test_exit": "SystemExit",
        "test_hang": "timed out",
    }
    assert problems.keys() == expected.keys()
    for name, part in expected.items():
        assert part in problems[name]


TORCH = """
import torch

class Softmax(torch.nn.Module):
    def forward(self, x, axis):
        return x.softmax(axis)

class Last(torch.nn.Module):
    def forward(self, x):
        return x.softmax(-1)

first_axis = pytest.mark.opgauge("Softmax", k="edge_axis_0_f32")
compiled = functools.partial(torch.compile, backend="eager")

@first_axis
def test_sound(opgauge_case):
    for each in (Softmax(), compiled(Softmax()), compiled(lambda x, axis: x.softmax(axis))):
        opgauge_case.verify(each, arrays="torch")

@pytest.mark.opgauge("Tanh", suite="fixtures")
def test_built_in(opgauge_case):
    opgauge_case.verify(torch.tanh, arrays="torch")

@first_axis
def test_wrong(opgauge_case):
    opgauge_case.verify(compiled(Last()), arrays="torch")
"""


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_modules_and_compiled_functions(run):
    problems = run(TORCH).problems
    assert problems.keys() == {"test_wrong"}
    assert "elements mismatch" in problems["test_wrong"]


OWN_OP = """
import runpy
runpy.run_path({!r})

@pytest.mark.opgauge("GemmaRMSNorm", k="spike", when="shapes.X[-1] == 3")
def test_it(opgauge_case):
    opgauge_case.verify(lambda x, weight: x * weight)
"""


def test_the_replay_of_an_op_of_ones_own(run):
    done = run(OWN_OP.format(str(Path(__file__).parents[2] / "examples/gemma_rms_norm.py")))
    failure, _, command = done.problems["test_it"].partition("replay: ")
    again = subprocess.run(shlex.split(command), capture_output=True, text=True)
    assert failure in again.stdout and " 1 failed in " in again.stdout
