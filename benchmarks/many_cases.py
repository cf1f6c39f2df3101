"""How `regen`'s time and `verify`'s memory grow with the number of cases in one file.

python benchmarks/many_cases.py
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil


def write_cases(path: Path, count: int, indent: int | None) -> None:
    x = {"dtype": "float32", "shape": [4], "data": {"kind": "cycle", "values": [0.5, -1]}}
    cases = [{"name": f"case_{number}", "inputs": {"X": x}} for number in range(count)]
    path.write_text(json.dumps({"op": "Tanh", "cases": cases}, indent=indent), "utf-8")


def measure(*args: object) -> str:
    """Of the main process, which is the one that holds the cases."""
    process = psutil.Popen([sys.executable, "-m", "opgauge", *args], stdout=subprocess.DEVNULL)
    seconds = peak = 0.0
    while process.poll() is None:
        seconds, peak = sum(process.cpu_times()[:2]), max(peak, process.memory_info().rss)
        time.sleep(0.02)
    return f"{seconds:.1f} s of CPU, {peak / 1e6:.0f} MB, exit status {process.returncode}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "test.json")
        for count, indent in ((1000, 2), (10_000, 2), (1000, None), (10_000, None)):
            write_cases(path, count, indent)
            print(f"regen, {count:,} cases, indent {indent}: {measure('regen', path)}", flush=True)
        write_cases(path, 5000, 2)
        print(f"verify, 5,000 cases: {measure('verify', path, '--backend', 'numpy')}")
