"""`verify -j`: the same run as with one job, whatever happens to the others."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import psutil
import pytest
from builders import gated_add, some_cases, write_fixture
from commands import eventually, heed_interrupts, is_running

from opgauge.backends.interface import BackendSpec, Device
from opgauge.cases.selection import Selection
from opgauge.run.jobs import limit, starting
from opgauge.run.jobs.backlog import Backlog, Ticket
from opgauge.run.jobs.parcels import Parcels
from opgauge.run.jobs.tasks import LONE_BYTES

pytestmark = pytest.mark.apart
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

EAGER = """
from opgauge.run.jobs import limit
limit.START_SECONDS = 1e-6
"""
SPAWNING = """
from opgauge.run.jobs import starting
starting.JOB_METHOD = starting.WORKER_METHOD = "spawn"
"""
KERNEL = """
import os, pathlib, time

SEEN = pathlib.Path("seen")
IN_A_JOB = "LP_NUM_THREADS" in os.environ

def kernel(x, y, gate):
    (SEEN / str(os.getpid())).touch()
    while len(os.listdir(SEEN)) < int(os.environ["COMPANY"]):  # So that each job takes a part.
        time.sleep(0.01)
    rows = len(x) if x.ndim == 2 else 0
    {body}
    return x + y * gate
"""
FAULTS = """
    if rows == 7: return x - y
    if rows in (11, 12): os._exit(3)
    if rows == 15: raise NotImplementedError("not this one")
    if rows == 19: time.sleep(1000)
"""
FIXTURES = ["test.json", "--backend=mine.py:kernel"]


@pytest.fixture
def run(verify, tmp_path):
    """Runs 24 fixtures or these options, and adds the number of workers that ran a case."""

    def run(jobs, body="", *args, plugin=EAGER):
        env = set_up(tmp_path, jobs, body, plugin)
        done = verify(*(args or FIXTURES), "--plugin=eager.py", "-j", jobs, env=env, timeout=120)
        done.workers = len(seen(tmp_path))
        for result in done.report["results"]:
            del result["seconds"]
        return done

    return run


def set_up(folder, company, body, plugin=EAGER):
    shutil.rmtree(folder / "seen", ignore_errors=True)
    (folder / "seen").mkdir()
    (folder / "eager.py").write_text(plugin)
    (folder / "mine.py").write_text(KERNEL.format(body=body))
    write_fixture(folder, "GatedAdd", *(gated_add(f"rows_{n}", (n, 3)) for n in range(1, 25)))
    return {n: x for n, x in os.environ.items() if n != "LP_NUM_THREADS"} | {
        "COMPANY": str(company)
    }


def seen(folder):
    return {int(path.name) for path in (folder / "seen").iterdir()}


def assert_alike(one, other):
    assert one.report == other.report
    assert (one.returncode, one.stderr) == (other.returncode, other.stderr)
    timed = r"(?m)^(profile .* s|.* done, \d+ failing)\n"
    assert re.sub(timed, "", one.stdout) == re.sub(timed, "", other.stdout)


def test_faults_give_the_same_report_with_any_number_of_jobs(run, tmp_path):
    (tmp_path / "known.toml").write_text('[[failure]]\ncase = "rows_7"\nreason = "known"')
    args = *FIXTURES, "-v", "--expected-failures=known.toml"
    quick = FAULTS.replace("time.sleep(1000)", "raise ValueError")
    one = run(1, quick, *args)
    assert Counter(one.statuses.values()) == {"pass": 19, "fail": 1, "error": 3, "inapplicable": 1}
    assert one.results["rows_7"]["expected_failure"] == "known"
    assert_alike(one, run(3, quick, *args))
    assert_alike(one, run(2, quick, *args, plugin=EAGER + SPAWNING))


def test_generated_cases_and_the_second_round_are_the_same(run):
    body = "if x.shape[-1] % 16: raise NotImplementedError"
    args = "--op=GatedAdd", "--backend=mine.py:kernel", "-k", "edge_width"
    one, many = run(1, body, *args), run(3, body, *args)
    assert (one.workers, many.workers) == (1, 3)
    assert_alike(one, many)
    first_round = Selection(op="GatedAdd", text="edge_width").load().cases
    assert list(one.results)[: len(first_round)] == [case.name for case in first_round]
    assert len(one.results) > len(first_round)


def test_each_job_traces_a_users_reference_for_itself(run, torch, tmp_path):
    reference = 'def op(x: "... H", y: "... H", gate: "H"): return x + y * gate'
    (tmp_path / "theirs.py").write_text(reference)
    args = "--op=theirs.py:op", "--backend=mine.py:kernel", "--dtype=float32", "-k", "edge_width"
    one, many = (run(jobs, "if x.shape[-1] == 6: return x", *args) for jobs in (1, 2))
    assert many.workers == 2 and set(one.statuses.values()) == {"pass", "fail"}
    assert_alike(one, many)


@pytest.mark.skipif(sys.platform != "linux", reason="only there are jobs forked")
@pytest.mark.parametrize(("is_long", "jobs"), [(True, None), (True, 1), (False, None)])
def test_the_server_gets_a_head_start_only_in_a_long_run(monkeypatch, is_long, jobs):
    threads = []
    monkeypatch.delenv("LP_NUM_THREADS", raising=False)
    monkeypatch.setattr("opgauge.backends.parallel.cores", lambda: 16)
    monkeypatch.setattr(starting, "Child", lambda serve: SimpleNamespace(stop=lambda: None))
    monkeypatch.setattr("multiprocessing.forkserver.set_forkserver_preload", lambda names: None)
    monkeypatch.setattr(
        "multiprocessing.forkserver.ensure_running",
        lambda: threads.append(os.environ["LP_NUM_THREADS"]),
    )
    with starting.head_start(["wgpu"], jobs, is_long):
        assert threads == ["2"] * (is_long and jobs is None)
        assert "LP_NUM_THREADS" not in os.environ


def test_x_stops_at_the_same_case_and_does_not_wait_for_a_later_one(run):
    body = FAULTS.replace("rows == 19", "rows > 7 and IN_A_JOB")
    one, many = run(1, body, *FIXTURES, "-x"), run(3, body, *FIXTURES, "-x")
    assert list(one.statuses.values()) == ["pass"] * 6 + ["fail"]
    assert one.stderr == "note: -x stopped it at the first failure\n"
    assert_alike(one, many)


def test_a_hang_in_a_job_costs_one_case(run):
    body = "if IN_A_JOB and not os.path.exists('hung'): open('hung', 'w'); time.sleep(1000)"
    done = run(2, body, *FIXTURES, "--timeout=8")
    [hung] = (each for each in done.results.values() if each["status"] != "pass")
    assert "timed out" in hung["reason"] and len(done.results) == 24


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ("raise RuntimeError('CUDA out of memory')", "CUDA out of memory"),
        ("raise MemoryError", "ran out of memory"),
        pytest.param("os.kill(os.getppid(), 9)", "a job's process ended", marks=posix_only),
    ],
)
def test_what_fails_only_beside_other_jobs_is_run_again_alone(run, fault, why):
    done = run(2, f"if IN_A_JOB: {fault}")
    assert (done.returncode, list(done.statuses.values())) == (0, ["pass"] * 24)
    [warning] = done.stderr.splitlines()
    assert warning.startswith("warning: going on with -j 1") and why in warning


def test_what_ends_a_run_ends_it_at_the_same_case(run):
    body = "if rows >= 9: raise MemoryError"
    one = run(1, body)
    assert (one.returncode, len(one.results)) == (2, 8)
    assert_alike(one, run(3, body))


@pytest.mark.parametrize("how", [pytest.param("interrupt", marks=posix_only), "terminate", "kill"])
def test_an_interrupted_run_leaves_no_process(tmp_path, how):
    runner = subprocess.Popen(
        [sys.executable, "-m", "opgauge", "verify", *FIXTURES, "--plugin=eager.py", "-j3"],
        cwd=tmp_path,
        env=set_up(tmp_path, 4, "") | {"TMPDIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        preexec_fn=heed_interrupts if how == "interrupt" else None,
    )
    assert eventually(lambda: len(seen(tmp_path)) == 3)
    pids = [child.pid for child in psutil.Process(runner.pid).children(recursive=True)]
    assert seen(tmp_path) <= set(pids)
    runner.send_signal(signal.SIGINT) if how == "interrupt" else getattr(runner, how)()
    message = runner.communicate(timeout=60)[1]
    assert b"Traceback" not in message and (
        how == "kill" or os.name == "nt" or b"during" in message
    )
    assert runner.returncode != 0
    assert eventually(lambda: not any(map(is_running, pids)))


def test_blas_threads_do_not_reach_the_report(verify):
    def results(threads):
        env = os.environ | {"OPENBLAS_NUM_THREADS": threads, "OMP_NUM_THREADS": threads}
        case = "--case=edge_big_rows2_width11008_axis_-2_data_normal_f32"
        [result] = verify("--backend=numpy", "--op=Softmax", case, env=env).results.values()
        return result["outputs"]

    assert results("1") == results("2")


def test_the_list_of_cases_is_the_same(cli):
    one, many = (cli("verify", "--list", "--op=Tanh", "-j", jobs) for jobs in (1, 4))
    assert (one.stdout, one.stderr) == (many.stdout, many.stderr)
    cases = Selection(op="Tanh").load().cases
    assert one.stdout.splitlines() == [f"{case.op_id}/{case.name}" for case in cases]


def test_a_small_run_starts_no_job(verify, tmp_path):
    refusing = "from opgauge.run.jobs import pool\npool.Job = None"
    env = set_up(tmp_path, 1, "", refusing)
    done = verify(*FIXTURES, "--plugin=eager.py", "-j16", env=env)
    assert (done.returncode, done.stderr) == (0, "")
    (tmp_path / "eager.py").write_text(EAGER + refusing)
    done = verify(*FIXTURES, "--plugin=eager.py", "-j16", env=env)
    assert done.returncode == 0 and "a job did not start" in done.stderr


@pytest.mark.parametrize("op", ["GatedRMSNorm", "Gather", "MatMulNBits"])
def test_a_case_keeps_its_inputs_in_another_process(op):
    parcels = Parcels(Selection())
    for case in (each for each in some_cases(op) if each.call.nbytes < 1 << 22):
        copy = parcels.unpack(parcels.pack(case))
        assert copy.call == case.call and copy.call.op is case.call.op
        inputs = copy.make_inputs()
        assert all(x.tobytes() == inputs[n].tobytes() for n, x in case.make_inputs().items())


def tickets(backlog, *sizes):
    made = [
        Ticket((n,), SimpleNamespace(seconds=1, nbytes=x, is_lone=x > LONE_BYTES))
        for n, x in enumerate(sizes)
    ]
    for ticket in made:
        backlog.add(ticket)
    return made


def test_large_cases_do_not_pile_up():
    backlog = Backlog(16)
    *large, lone, small = tickets(backlog, *[LONE_BYTES] * 6, LONE_BYTES + 1, 100)
    assert list(iter(backlog.next, None)) == [*large[:4], small]
    assert not backlog.claim(lone)
    for ticket in large[:4]:
        assert backlog.next() is None and not backlog.claim(lone)
        backlog.finish(ticket, 1)
    assert backlog.claim(lone) and backlog.next() is None
    backlog.finish(lone, 1)
    assert list(iter(backlog.next, None)) == large[4:]


def test_a_slow_kernel_is_worth_more_jobs_and_one_slow_case_is_not():
    backlog = Backlog(2)
    made = tickets(backlog, *[0] * 14)
    for number, ticket in enumerate(made[:4], 1):
        backlog.finish(backlog.next(), 11)
        assert ticket.is_done and backlog.seconds == (14 - number) * (11 if number == 4 else 1)


@pytest.mark.parametrize(
    ("spec", "device", "jobs"),
    [
        (BackendSpec("numpy"), None, 16),
        (BackendSpec("wgpu"), Device("", is_software=True), 16),
        (BackendSpec("wgpu"), Device("", is_gpu=True), 8),
        (BackendSpec("browser"), Device("", is_software=True), 3),
        (BackendSpec("mine.py:kernel", arrays="torch:cuda"), None, 3),
        (BackendSpec("mine.py:kernel", arrays="jax"), None, 1),
    ],
)
def test_the_default_spares_a_gpu(monkeypatch, spec, device, jobs):
    monkeypatch.setattr(limit, "cores", lambda: 16)
    assert limit.usual_limit({BackendSpec("numpy"): None, spec: device}) == jobs
