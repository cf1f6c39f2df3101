"""Run the whole default suite of each op, and time it.

    python benchmarks/suites.py [--backend NAME]... [OP]...

The tests take only a share of the generated cases, so this is also their full sweep. It exits
with 1 if a case fails. CPU time counts the worker's too, and is steadier on a busy machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from opgauge.reference.ops.registry import every_op, find, short_name


def timed(*args: object) -> str:
    started, before = time.perf_counter(), sum(os.times()[2:4])
    command = [sys.executable, "-m", "opgauge", "verify", *map(str, args)]
    subprocess.run(command, capture_output=True, check=False)
    return f"{time.perf_counter() - started:5.1f} s ({sum(os.times()[2:4]) - before:5.1f} s CPU)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", metavar="OP")
    parser.add_argument("--backend", action="append", help="default: numpy and wgpu")
    options, failures = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        for op in map(find, options.ops) if options.ops else every_op():
            cells = [f"{short_name(op):<33} list {timed('--op', op.id, '--list')}"]
            for backend in options.backend or ["numpy", "wgpu"]:
                took = timed("--op", op.id, "--backend", backend, "--json", report)
                results = json.loads(report.read_text(encoding="utf-8"))["results"]
                passed = Counter(result["status"] for result in results)["pass"]
                cells.append(f"{backend} {took} {passed:>4} of {len(results):>4} pass")
                failures += [each for each in results if each["status"] in ("fail", "error")]
            print(*cells, sep=" | ", flush=True)
    for each in failures:
        print(f"{each['status']}: {each['op']}/{each['case']} [{each['backend']}] {each['reason']}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
