"""Reports replace nothing else, and never show an earlier run."""

import json
import os
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest
from builders import gated_add, write_fixture

from opgauge.cli.bench import bench_files
from opgauge.cli.verify import verify_files
from opgauge.files import save_beside
from opgauge.results import OutputResult, Result, RunReport
from opgauge.spec.errors import InvalidInput

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and /dev")
REPORTS = ["--json=r.json", "--junit=r.xml", "--html=r.html"]
VERIFY = [sys.executable, "-m", "opgauge", "verify", "test.json", *REPORTS]


@pytest.fixture(autouse=True)
def green(tmp_path):
    """Two cases, and the reports of an earlier run that passed."""
    write_fixture(tmp_path, "GatedAdd", gated_add("first"), gated_add("second", (3,)))
    files = verify_files(*(tmp_path / name for name in ("r.json", "r.xml", "r.html")))
    passed = {"status": "pass", "outputs": [OutputResult(name="Y", elements=1)]}
    with files.recording():
        files.report.devices = {"numpy": "CPU"}
        files.report.results.append(Result(op="Op", case="earlier", backend="numpy", **passed))
    assert not ElementTree.parse(tmp_path / "r.xml").findall(".//error")


def assert_cut_off(folder, why, cases=()):
    report = RunReport.read(folder / "r.json")
    assert why in report.cut_off
    assert [result.case for result in report.results] == list(cases)
    [error] = ElementTree.parse(folder / "r.xml").findall(".//error")
    assert why in error.get("message")
    page = (folder / "r.html").read_text("utf-8")
    assert "the run was cut off" in page and "Op/earlier" not in page


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "args",
    [
        ["verify", "--json", "test.json"],
        ["bench", "--json", "test.json"],
        ["report", "r.json", "-o", "r.json"],
    ],
)
def test_a_command_refuses_to_replace_another_file(cli, tmp_path, args):
    before = contents(tmp_path)
    done = cli(*args)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"would replace {args[-1]}" in done.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("files", "own"),
    [
        (lambda path: verify_files(json=path), "r.json"),
        (lambda path: verify_files(junit=path), "r.xml"),
        (lambda path: verify_files(html=path), "r.html"),
        (lambda path: bench_files(path, None), "b.json"),
        (lambda path: bench_files(None, path), "b.html"),
    ],
)
def test_each_option_replaces_only_its_own_kind(tmp_path, files, own):
    with bench_files(tmp_path / "b.json", tmp_path / "b.html").recording():
        (tmp_path / "empty").touch()
        (tmp_path / "binary").write_bytes(b"{\xff")
        (tmp_path / "other.xml").write_text('<testsuites name="pytest tests"/>')
    for name, before in contents(tmp_path).items():
        if name in (own, "empty"):
            with files(tmp_path / name).recording():
                assert (tmp_path / name).read_bytes() != before
        else:
            with pytest.raises(InvalidInput, match="would replace"):
                files(tmp_path / name).recording().__enter__()
            assert (tmp_path / name).read_bytes() == before


FIRST_RELEASE = {
    "json": '{"version": 1, "profile": "portable", "accumulate": "float32", "tolerance": "both", '
    '"devices": {}, "results": []}',
    "junit": '<testsuites name="opgauge" />',
    "html": '<!doctype html>\n<html lang="en">\n<title>opgauge results</title>',
}


@pytest.mark.parametrize("option", FIRST_RELEASE)
def test_a_report_of_the_first_release_is_known(tmp_path, option):
    (old := tmp_path / "old").write_text(FIRST_RELEASE[option])
    with verify_files(**{option: old}).recording():
        assert "still running" in old.read_text("utf-8")


@posix_only
def test_two_options_cannot_name_one_file(tmp_path):
    (tmp_path / "link").symlink_to("new")
    with pytest.raises(InvalidInput, match="--json and --html both name"):
        verify_files(json=tmp_path / "new", html=tmp_path / "link").recording().__enter__()
    assert not (tmp_path / "new").exists()


@posix_only
def test_streams_are_written_once(tmp_path):
    streams = ["--json=/dev/stdout", "--junit=/dev/null", "--html=/dev/null", "--backend=numpy"]
    with (tmp_path / "log").open("w") as log:
        subprocess.run([*VERIFY, *streams], cwd=tmp_path, stdout=log, check=True)
    assert len(RunReport.read(tmp_path / "log").results) == 2


def test_fuzzing_keeps_a_case_that_was_edited(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def kernel(x):\n    return x + 2")
    args = ["fuzz", "--backend=mine.py:kernel", "--op=Tanh"]
    cli(*args)
    [saved] = (tmp_path / "fuzz-failures").iterdir()
    assert save_beside(saved, found := saved.read_bytes()) == saved
    saved.write_text("edited")
    assert f"{saved.stem}-2.json" in cli(*args).stdout
    assert contents(saved.parent) == {saved.name: b"edited", f"{saved.stem}-2.json": found}


@pytest.mark.parametrize("mistake", ["absent.json", "--nonsense", "--profile=loose"])
def test_bad_input_leaves_no_green_report(cli, tmp_path, mistake):
    assert cli("verify", mistake, *REPORTS).returncode == 2
    assert_cut_off(tmp_path, mistake.split("=")[-1])


def test_nor_does_a_merge_that_fails(cli, tmp_path):
    assert cli("report", "test.json", "-o", "r.html").returncode == 2
    assert "the run was cut off: test.json" in (tmp_path / "r.html").read_text("utf-8")


def test_listing_and_help_leave_reports_alone(cli, tmp_path):
    before = contents(tmp_path)
    for option in ("--list", "--help"):
        assert cli("verify", "test.json", *REPORTS, option).returncode == 0
    assert contents(tmp_path) == before


HANGS = """
import pathlib, time

def kernel(x, y, gate):
    if x.ndim == 1:
        pathlib.Path("hung").touch()
        time.sleep(100)
    return x + y * gate
"""


@posix_only
@pytest.mark.parametrize(
    ("name", "status", "why", "cases"),
    [
        ("SIGINT", 130, "Ctrl-C", ["first"]),
        ("SIGTERM", 143, "SIGTERM", ["first"]),
        ("SIGKILL", -9, "killed", []),
    ],
)
def test_a_signal(tmp_path, name, status, why, cases):
    (tmp_path / "mine.py").write_text(HANGS)
    with subprocess.Popen(
        [*VERIFY, "--backend=mine.py:kernel"],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as runner:
        while runner.poll() is None and not (tmp_path / "hung").exists():
            time.sleep(0.05)
        runner.send_signal(signal.Signals[name])
    assert runner.returncode == status
    assert_cut_off(tmp_path, why, cases)


@posix_only
def test_a_closed_pipe(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*VERIFY, "--backend=numpy", "-v"]
    done = subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
    assert_cut_off(tmp_path, "the reader of its output has gone", ["first"])


@posix_only
def test_with_no_room_for_a_report_the_old_one_goes(cli, tmp_path):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))

    quiet = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = cli("verify", "test.json", *REPORTS, preexec_fn=limit, env=quiet)
    assert (done.returncode, done.stderr) == (2, "error: cannot write r.json: File too large\n")
    assert list(contents(tmp_path)) == ["test.json"]


SABOTAGE = """
from opgauge.cases.case import Case

def fill_inputs(case, inputs, fill=Case.fill_inputs):
    return {} if case.name == "second" else fill(case, inputs)

Case.fill_inputs = fill_inputs
"""


@pytest.mark.parametrize(
    ("fault", "why"), [("bytes(1 << 60)", "out of memory"), ("1 / 0", "ZeroDivisionError")]
)
def test_an_exception_in_the_runner_keeps_the_results_so_far(cli, tmp_path, fault, why):
    (tmp_path / "sabotage.py").write_text(SABOTAGE.format(fault))
    done = cli("verify", "test.json", "--backend=numpy", "--plugin=sabotage.py", *REPORTS)
    assert done.returncode == 2
    [message] = done.stderr.splitlines()
    assert why in message and "GatedAdd/second on numpy" in message
    assert ": 1 pass" in done.stdout
    assert_cut_off(tmp_path, why, ["first"])


@pytest.mark.skipif(sys.platform != "linux", reason="names a file in bytes")
def test_text_that_is_not_utf8(cli, tmp_path):
    (tmp_path / "\udcfd.py").write_text("def kernel(*_):\n    raise ValueError('a\\udcff')")
    write_fixture(tmp_path, "GatedAdd", gated_add(), name="\udcfe.json")
    done = cli("verify", "\udcfe.json", "--backend=\udcfd.py:kernel", *REPORTS)
    assert (done.returncode, done.stderr) == (1, "")
    [result] = json.loads((tmp_path / "r.json").read_bytes())["results"]
    junit = ElementTree.parse(tmp_path / "r.xml").find(".//error").text
    for text in (done.stdout, result["reason"], junit, (tmp_path / "r.html").read_text("utf-8")):
        assert "ValueError: a\\udcff" in text
