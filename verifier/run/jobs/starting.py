"""How jobs start. It imports little, so that processes can import beside the runner."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from opgauge.run.child import WORKER, Child, environment

# Where forking is safe, one server imports everything, and jobs and their workers are its copies.
JOB_METHOD, WORKER_METHOD = ("forkserver", "fork") if sys.platform == "linux" else ("spawn",) * 2
_THREAD_COUNTS = (
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_PRELOADED = {"numpy": "opgauge.backends.numpy", "wgpu": "opgauge.backends.webgpu.native"}


def prepare(backends: Sequence[str], jobs: int | None) -> dict[str, str]:
    """Starts the server, without waiting for it. Returns the defaults for a job's environment."""
    from opgauge.backends.parallel import cores

    threads = max(1, cores() // jobs) if jobs else 1
    defaults = dict.fromkeys(_THREAD_COUNTS, str(threads))
    # On one thread, lavapipe would hide races between workgroups, and a large case end a run late.
    defaults |= dict.fromkeys(["LP_NUM_THREADS", "LOKY_MAX_CPU_COUNT"], str(max(2, threads)))
    if JOB_METHOD == "forkserver":
        from multiprocessing import forkserver

        modules = [_PRELOADED[name] for name in backends or _PRELOADED if name in _PRELOADED]
        forkserver.set_forkserver_preload([*modules, f"{__package__}.preloaded"])
        # If it cannot start, neither will the first job, which says why.
        with environment(defaults), suppress(OSError):
            forkserver.ensure_running()
    return defaults


@contextmanager
def head_start(backends: Sequence[str], jobs: int | None, is_long: bool) -> Iterator[Child]:
    """A process for the first worker and, if a third core is idle, the server for a long run."""
    spare = Child(WORKER)
    try:
        from opgauge.backends.parallel import cores

        if is_long and jobs != 1 and cores() > 2:
            prepare(backends, jobs)
        yield spare
    finally:
        spare.stop()
