"""Real processes that die or hang."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from builders import gated_add, write_fixture

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc")

KERNEL = """
import ctypes, os, subprocess, sys, time
lost = False

def lose_device():
    global lost
    lost = True
    raise RuntimeError("device lost")

def kernel(x, y, gate):
    assert not lost
    if x.shape == (1, 1):
        {fault}
    return x + y * gate
"""


def set_up(folder, fault):
    (folder / "mine.py").write_text(KERNEL.format(fault=fault))
    cases = gated_add("before"), gated_add("faulty", (1, 1)), gated_add("after")
    return [str(write_fixture(folder, "GatedAdd", *cases)), "--backend", "mine.py:kernel"]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("{}['key']", "KeyError: 'key' (at "),
        ("ctypes.string_at(0)", "SIGSEGV"),
        ("os.abort()", "SIGABRT"),
        ("sys.exit(3)", "exit status 3"),
        ("lose_device()", "device lost"),
        ("ctypes.PyDLL(None).sleep(1000)", "timed out"),
    ],
)
def test_a_fault_costs_one_case(verify, tmp_path, fault, reason):
    done = verify(*set_up(tmp_path, fault), "--timeout", 3)
    assert done.statuses == {"before": "pass", "faulty": "error", "after": "pass"}
    assert reason in done.results["faulty"]["reason"]
    assert done.returncode == 1


def test_start_up_does_not_count_towards_the_timeout(verify, tmp_path):
    args = set_up(tmp_path, "pass")
    with (tmp_path / "mine.py").open("a") as file:
        file.write("time.sleep(3)")
    assert verify(*args, "--timeout", 2).returncode == 0


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_nothing_behind(tmp_path, how):
    fault = (
        "child = subprocess.Popen(['sleep', '1000']); "
        "open('new', 'w').write(f'{os.getpid()} {child.pid}'); os.rename('new', 'pids'); "
        "ctypes.PyDLL(None).sleep(1000)"
    )
    (scratch := tmp_path / "scratch").mkdir()
    shared_before = set(Path("/dev/shm").iterdir())
    runner = subprocess.Popen(
        [sys.executable, "-m", "opgauge", "verify", *set_up(tmp_path, fault)],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert eventually((tmp_path / "pids").exists)
    pids = (tmp_path / "pids").read_text().split()
    runner.send_signal(how)
    assert b"Traceback" not in runner.communicate(timeout=60)[1]
    assert runner.returncode != 0
    assert eventually(lambda: not any(map(is_running, pids)))
    assert not list(scratch.iterdir())
    assert set(Path("/dev/shm").iterdir()) <= shared_before
