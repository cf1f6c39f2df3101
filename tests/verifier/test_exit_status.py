"""Exit status 0 means that every backend passed a case in which something was judged."""

import json
from xml.etree import ElementTree

import pytest
from builders import gated_add, write_fixture

KERNELS = """
import ctypes

def declines(x, y, gate):
    raise NotImplementedError(f"not for {x.size} elements")

def only_empty(x, y, gate):
    return declines(x, y, gate) if x.size else x

def wrong(x, y, gate):
    return x + y

def crashes(x, y, gate):
    return ctypes.string_at(0) if x.ndim == 1 else x + y * gate
"""
OP = """
import sys
from opgauge.define import Dims, Signature, Tensor, define

@define(Signature("mine.Twice", inputs=(Tensor("X", Dims("... C")),),
                  outputs=(Tensor("Y", Dims("... C")),)))
def twice(x):
    {}
"""


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "mine.py").write_text(KERNELS)
    cases = gated_add("flat", (3,)), gated_add("matrix"), gated_add("empty", (0, 3))
    for name in ("test.json", "bench.json"):
        write_fixture(tmp_path, "GatedAdd", *cases, name=name)


def test_a_backend_that_judged_nothing_is_named_beside_one_that_passes(verify, tmp_path):
    backends = ["numpy", "mine.py:declines", "mine.py:only_empty"]
    options = [f"--backend={each}" for each in backends]
    done = verify("test.json", *options, "--outputs=.", "--junit=j.xml", "--html=r.html")
    assert done.returncode == 2
    declines, only_empty, outputs = done.stderr.splitlines()
    assert declines.endswith("on mine.py:declines: not for 3 elements, and the like (3)")
    assert only_empty.endswith("and the like (2); passed, but empty (1)")
    assert "on outputs: there is no" in outputs and outputs.endswith("and the like (3)")
    assert len(ElementTree.parse(tmp_path / "j.xml").findall(".//error")) == 3
    assert "no case was judged on mine.py:declines" in (tmp_path / "r.html").read_text()


def test_a_failure_outranks_it(verify):
    done = verify("test.json", "--backend=mine.py:wrong", "--backend=mine.py:declines")
    assert done.returncode == 1
    assert "no case was judged on mine.py:declines" in done.stderr


@pytest.mark.parametrize(
    "command", [["bench", "bench.json", "--backend=numpy"], ["fuzz", "--op=GatedAdd", "--count=9"]]
)
def test_the_other_commands_have_the_same_rule(cli, command):
    done = cli(*command, "--backend=mine.py:only_empty")
    assert done.returncode == 2
    assert "no case was judged on mine.py:only_empty" in done.stderr


@pytest.mark.parametrize(
    ("kernel", "entry", "status", "said"),
    [
        ("crashes", 'case = "GatedAdd/*"', 1, "1 error"),
        ("crashes", 'case = "flat"\nerror = true', 0, "1 expected failure"),
        ("wrong", 'case = "*"', 2, "no case passed on mine.py:wrong: expected to fail (2)"),
        ("wrong", 'case = "flta"', 1, "no judged case matches 1 expected failure: flta"),
    ],
)
def test_what_an_expected_failure_excuses(verify, tmp_path, kernel, entry, status, said):
    (tmp_path / "known.toml").write_text(f'[[failure]]\nreason = "known"\n{entry}')
    done = verify("test.json", f"--backend=mine.py:{kernel}", "--expected-failures=known.toml")
    assert done.returncode == status
    assert said in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("code", "args"),
    [
        ("raise SystemExit(0)", ["verify", "--plugin=quits.py", "--json=r.json"]),
        ("raise SystemExit(0)", ["explain", "--plugin=quits.py"]),
        ("raise SystemExit(0)", ["verify", "test.json", "--backend=quits.py:f", "--json=r.json"]),
        (OP.format("sys.exit(0)"), ["verify", "--plugin=quits.py", "--op=Twice", "--json=r.json"]),
        (OP.format("sys.exit(0)"), ["fuzz", "--plugin=quits.py", "--op=Twice"]),
    ],
    ids=["plug-in", "explain", "kernel", "formula", "fuzz"],
)
def test_nobody_else_can_exit_with_0(cli, tmp_path, code, args):
    (tmp_path / "quits.py").write_text(code)
    done = cli(*args)
    assert done.returncode == 2
    assert "quits.py" in done.stderr and "exit" in done.stderr.lower()
    if "--json=r.json" in args:
        assert "quits.py" in json.loads((tmp_path / "r.json").read_text())["cut_off"]


def test_fuzzing_a_broken_formula_ends(cli, tmp_path):
    (tmp_path / "broken.py").write_text(OP.format("oops"))
    done = cli("fuzz", "--plugin=broken.py", "--op=Twice", timeout=60)
    assert done.returncode == 2
    assert "NameError" in done.stderr


@pytest.mark.parametrize("args", [["verify"], ["explain"], ["new", "Tanh", "out"]])
@pytest.mark.apart
def test_nor_can_an_installed_op(cli, tmp_path, args):
    (tmp_path / "quits.py").write_text("raise SystemExit(0)")
    (info := tmp_path / "quits-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: quits\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[opgauge.ops]\nquits = quits\n")
    done = cli(*args)
    assert done.returncode == 2
    assert "quits.py:1" in done.stderr
