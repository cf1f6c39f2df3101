"""Real processes that die or hang."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig

import psutil
import pytest
from builders import gated_add, make_case, write_fixture
from commands import eventually, heed_interrupts, is_running
from limits import limited

from opgauge.run.arena import Arena

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

KERNEL = """
import ctypes, os, re, signal, subprocess, sys, time
from opgauge.spec.errors import InvalidInput
kept = []
lost = False

def lose_device():
    global lost
    lost = True
    raise RuntimeError("device lost")

def hang():
    re.match("(a+)+b", "a" * 99)  # Holds the interpreter lock.

def hang_stubbornly():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(1000)"])
    with open("new", "w") as file:
        print(os.getpid(), child.pid, file=file)
    os.rename("new", "pids")
    hang()

def throw(kind):
    class Local(kind): ...
    raise Local(b"caf\\xe9".decode(errors="surrogateescape"))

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
        ("throw(ValueError)", r"caf\udce9 (at "),
        ("throw(InvalidInput)", r"caf\udce9"),
        pytest.param("ctypes.string_at(0)", "SIGSEGV", marks=posix_only),
        pytest.param("os.abort()", "SIGABRT", marks=posix_only),
        pytest.param("os.kill(os.getpid(), 9)", "for lack of memory", marks=posix_only),
        ("sys.exit(3)", "exit status 3"),
        ("lose_device()", "device lost"),
        ("hang()", "timed out"),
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


@pytest.mark.parametrize("how", [pytest.param("interrupt", marks=posix_only), "terminate", "kill"])
def test_an_interrupted_run_leaves_nothing_behind(tmp_path, how):
    (scratch := tmp_path / "scratch").mkdir()
    runner = subprocess.Popen(
        [sys.executable, "-m", "opgauge", "verify", *set_up(tmp_path, "hang_stubbornly()")],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        preexec_fn=heed_interrupts if how == "interrupt" else None,
    )
    assert eventually((tmp_path / "pids").exists)
    pids = [child.pid for child in psutil.Process(runner.pid).children(recursive=True)]
    assert set(map(int, (tmp_path / "pids").read_text().split())) <= set(pids)
    runner.send_signal(signal.SIGINT) if how == "interrupt" else getattr(runner, how)()
    assert b"Traceback" not in runner.communicate(timeout=60)[1]
    assert runner.returncode != 0
    assert eventually(lambda: not any(map(is_running, pids)))
    assert not list(scratch.iterdir())


def test_a_timeout_leaves_nothing_behind(verify, tmp_path):
    done = verify(*set_up(tmp_path, "hang_stubbornly()"), "--timeout", 2)
    assert done.statuses == {"before": "pass", "faulty": "error", "after": "pass"}
    assert eventually(lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())))


def test_a_kernel_may_keep_its_inputs(verify, tmp_path):
    fault = "kept.append((x, x.copy())); assert all((a == b).all() for a, b in kept)"
    args = set_up(tmp_path, fault)
    cases = [gated_add(str(number), (1, 1)) for number in range(100)]
    for number, case in enumerate(cases):
        case["inputs"]["X"]["seed"] = number
    write_fixture(tmp_path, "GatedAdd", *cases)
    done = verify(*args, preexec_fn=limited("NOFILE", 64))
    assert list(done.statuses.values()) == ["pass"] * 100


@pytest.mark.skipif(sys.platform != "linux", reason="counts mappings")
def test_an_arena_is_unmapped_with_its_last_array():
    def held():
        return len(psutil.Process().memory_maps(grouped=False)), psutil.Process().num_fds()

    call = make_case("GatedAdd", gated_add()["inputs"]).call
    maps, descriptors = held()
    views = []
    for _ in range(100):
        with Arena.create(call) as arena:
            views.append(arena.map()[0]["X"][1:])
    assert held()[0] >= maps + 90
    assert not any(view.any() for view in views)
    views.clear()
    assert held()[0] < maps + 10
    assert held()[1] <= descriptors


def test_a_worker_out_of_memory_ends_the_run_with_a_message(cli, tmp_path):
    done = cli("verify", *set_up(tmp_path, "bytearray(1 << 60)"))
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "ran out of memory" in done.stderr


def test_no_room_for_the_tensors_ends_the_run_with_a_message(cli, tmp_path):
    path = write_fixture(tmp_path, "GatedAdd", gated_add("large", (1024, 1024)))
    done = cli("verify", path, "--backend", "numpy", preexec_fn=limited("FSIZE", 1 << 20))
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "no room for the 12,587,008 bytes of case 'large'" in done.stderr


def test_a_file_named_like_a_standard_module_does_not_stop_the_worker(tmp_path):
    (tmp_path / "select.py").write_text("raise SystemExit('imported by mistake')")
    args = set_up(tmp_path, "assert 'PYTHONSAFEPATH' not in os.environ")
    command = [shutil.which("verify", path=sysconfig.get_path("scripts")), *args]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
