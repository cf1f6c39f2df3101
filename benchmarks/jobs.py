"""Wall time of `verify` with one job and with the default number, and that the reports agree.

python benchmarks/jobs.py ['OPTIONS OF A RUN' ...]

Mesa's shader cache starts empty for each run.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from opgauge.backends.parallel import cores

RUNS = ["--backend numpy --op Softmax", "--backend wgpu"]


def timed(options: str) -> tuple[float, list[dict[str, object]]]:
    with tempfile.TemporaryDirectory() as folder:
        path, start = Path(folder, "report.json"), time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "opgauge", "verify", *shlex.split(options), "--json", path],
            env=os.environ | {"MESA_SHADER_CACHE_DIR": folder},
            stdout=subprocess.DEVNULL,
        )
        seconds, results = time.perf_counter() - start, json.loads(path.read_bytes())["results"]
    if done.returncode:
        print(f"  {options}: exit status {done.returncode}")
    return seconds, [result | {"seconds": 0} for result in results]


if __name__ == "__main__":
    print(f"{cores()} cores")
    for options in sys.argv[1:] or RUNS:
        (many, results), (one, wanted) = timed(options), timed(f"{options} -j 1")
        differing = sum(a != b for a, b in zip(results, wanted, strict=True))
        print(
            f"{options}: {len(results):,} results, of which {differing} differ; "
            f"{one:.1f} s at -j 1 and {many:.1f} s by default, {one / many:.1f}x",
            flush=True,
        )
