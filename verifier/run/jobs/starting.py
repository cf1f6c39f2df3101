"""How jobs start. It imports little, so that processes can import beside the runner."""

import multiprocessing
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from opgauge.run.child import WORKER, Child, environment

# Where forking is safe, one server imports everything, and jobs and their workers are its copies.
JOB_METHOD, WORKER_METHOD = ("forkserver", "fork") if sys.platform == "linux" else ("spawn",) * 2
_THREAD_COUNTS = (
    "LOKY_MAX_CPU_COUNT",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_PRELOADED = {"numpy": "opgauge.backends.numpy", "wgpu": "opgauge.backends.webgpu.native"}


def prepare(backends: Sequence[str], jobs: int | None) -> dict[str, str]:
    """Returns the defaults for a job's environment."""
    from opgauge.backends.parallel import cores

    modules = [_PRELOADED[name] for name in backends or _PRELOADED if name in _PRELOADED]
    multiprocessing.set_forkserver_preload([*modules, f"{__package__}.preloaded"])
    threads = max(1, cores() // jobs) if jobs else 1
    # With one thread, lavapipe would hide every race between workgroups.
    return dict.fromkeys(_THREAD_COUNTS, str(threads)) | {"LP_NUM_THREADS": str(max(2, threads))}


@contextmanager
def head_start(backends: Sequence[str], jobs: int | None, is_long: bool) -> Iterator[Child]:
    """A process for the first worker and, if a third core is idle, the server for a long run."""
    spare = Child(WORKER)
    try:
        from opgauge.backends.parallel import cores

        if is_long and JOB_METHOD == "forkserver" and jobs != 1 and cores() > 2:
            from multiprocessing import forkserver

            # If it cannot start, neither will the first job, which says why.
            with environment(prepare(backends, jobs)), suppress(OSError):
                forkserver.ensure_running()
        yield spare
    finally:
        spare.stop()
