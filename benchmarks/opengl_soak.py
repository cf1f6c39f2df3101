"""Counts the errors in many small runs on the OpenGL adapter, several at a time.

    python benchmarks/opengl_soak.py [RUNS]

Each run sums a row too long for older Mesa's loop cap, with a sound shader. That fails, and opgauge
looks for a better adapter while wgpu's polling thread may still want the EGL context. A race
between the two shows only on a busy machine, and only now and then.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

AT_A_TIME = 5
SHADER = """
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;
@compute @workgroup_size(1) fn main() {
    var total = 0.0;
    for (var i = 0u; i < n; i++) { total += x[i]; }
    y[0] = total;
}
"""
LAUNCH = """
op = "ReduceSum"
[[pass]]
shader = "kernel.wgsl"
bindings = ["x", "y", { n = "numel(shapes.x)" }]
dispatch = 1
"""
WIDTHS = (4, 100_000, 5)


def run(fixture: Path, number: int) -> list[str]:
    report = fixture.with_name(f"{number}.json")
    options = ["--backend", "wgpu", "--adapter", "opengl", "--json", str(report)]
    options += ["--kernel", str(fixture.with_name("launch.toml"))]
    command = [sys.executable, "-m", "opgauge", "verify", str(fixture), *options]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.stderr:
        print(f"run {number}: {done.stderr.strip()[:400]}", flush=True)
    return [result["status"] for result in json.loads(report.read_bytes())["results"]]


def main(runs: int = 300) -> int:
    ones = {"dtype": "float32", "data": {"kind": "constant", "value": 1}}
    cases = [{"name": f"width_{n}", "inputs": {"x": ones | {"shape": [n]}}} for n in WIDTHS]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(AT_A_TIME) as pool:
        fixture = Path(folder, "test.json")
        fixture.write_text(json.dumps({"cases": cases}), "utf-8")
        Path(folder, "kernel.wgsl").write_text(SHADER, "utf-8")
        Path(folder, "launch.toml").write_text(LAUNCH, "utf-8")
        statuses = list(pool.map(lambda number: run(fixture, number), range(runs)))
    counts = Counter(status for each in statuses for status in each)
    print(f"{runs} runs, {sum('error' in each for each in statuses)} with an error: {dict(counts)}")
    return int("error" in counts)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
