"""Workers that are forked from a server, so that they need not import anything. Linux only."""

import os
from multiprocessing import forkserver
from multiprocessing.context import ForkServerProcess
from multiprocessing.reduction import DupFd
from pathlib import Path

from opgauge.run import child


class ForkedWorker(ForkServerProcess):
    """A copy of a process that has only imported modules. It inherits as a new one would."""

    def __getstate__(self):
        streams = {number: DupFd(number) for number in (1, 2)}
        return vars(self) | {"streams": streams, "environment": dict(os.environ)}

    def run(self):
        os.environ.clear()
        os.environ.update(self.environment)
        for number, stream in self.streams.items():
            os.dup2(stream.detach(), number)
        super().run()


def fork_workers(patch):
    forkserver.set_forkserver_preload(["preloaded"])
    with patch.context() as starting:  # Python 3.11's server ignores `sys.path`.
        starting.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        forkserver.ensure_running()
    patch.setattr(child, "process_class", lambda method: ForkedWorker)
