import subprocess
import sys

# While this thread stands in for wgpu-py's polling thread, a second listing of the adapters
# aborts the process. The count catches one that happens to get away with it.
ADVISE_WHILE_POLLING = """
import sys, threading, wgpu
from unittest.mock import Mock
from opgauge.backends.interface import BackendSpec
from opgauge.backends.webgpu.native import WgpuBackend

listing = wgpu.gpu.enumerate_adapters_sync = Mock(wraps=wgpu.gpu.enumerate_adapters_sync)
backend, done = WgpuBackend(BackendSpec("wgpu", sys.argv[1])), threading.Event()

def poll():
    while not done.is_set():
        backend._gpu._poll()

(thread := threading.Thread(target=poll, daemon=True)).start()
advice = {backend.uncapped_adapter for _ in range(3)}
done.set()
thread.join()
print(listing.call_count, len(advice))
"""


def test_looking_for_a_better_adapter_leaves_the_device_in_use_alone(adapter):
    command = [sys.executable, "-c", ADVISE_WHILE_POLLING, adapter]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "1 1\n"), done.stderr
