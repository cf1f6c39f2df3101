"""How long each command and API call takes, on a small input and on a large one.

python benchmarks/verifier.py [TEXT]   # only the rows whose label holds TEXT
python benchmarks/verifier.py suites   # the edge suite of each op that has fixtures

benchmarks/judging.py times the judging itself, and benchmarks/jobs.py the gain from -j.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import opgauge
from opgauge.fixtures import BUNDLED
from opgauge.reference.ops.registry import every_op

OPGAUGE = [sys.executable, "-m", "opgauge"]
NORM = "ai.onnx.LayerNormalization"
SMALL, LARGE = "edge_width_6_f32", "edge_mix_rows2048_width4096_f32"
COMMANDS = [  # Later ones read what earlier ones wrote.
    "--help",
    "devices",
    "new Tanh tanh",
    "new Attention attention",
    "explain",
    "explain GroupQueryAttention",
    f"explain {NORM} --case {SMALL}",
    f"explain {NORM} --case {LARGE} --index 2000,7",
    f"verify --backend numpy --op {NORM} --case {SMALL} --json small.json",
    f"verify --backend numpy --op {NORM} --case {LARGE}",
    f"verify --backend numpy --op {NORM} --json large.json --junit large.xml --html large.html",
    f"verify --backend wgpu --op {NORM} --case {SMALL}",
    "verify --backend wgpu",
    "verify --kernel tanh/launch.toml -k width_6",
    "verify --kernel tanh/launch.toml",
    "verify --backend sanitizer --op Tanh -k width_6",
    "verify --list --op Tanh",
    "verify --list --op Attention",
    f"export --op {NORM} --case {SMALL} -o one",
    f"export --op {NORM} -k mix -o many",
    "report small.json -o small.html",
    "report large.json -o merged.html",
    "regen --check {fixtures}/com.microsoft.GatedAdd",
    "regen --check {fixtures}",
    "fuzz --op Tanh --count 10",
    "fuzz --op MatMul --count 500",
    "audit --op Tanh -k width_6",
    f"audit --op {NORM} --suite fixtures",
    "bench --backend numpy --op Tanh --primary",
    f"bench --backend wgpu --op {NORM} --primary",
]


def run(options: str, folder: str) -> str:
    """With an empty shader cache. Returns the time to its first line, and any bad exit status."""
    words = [word.format(fixtures=BUNDLED) for word in shlex.split(options)]
    words += ["-v"] * (words[0] == "verify")
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"MESA_SHADER_CACHE_DIR": cache, "PYTHONUNBUFFERED": "1"}
        start = time.perf_counter()
        with subprocess.Popen([*OPGAUGE, *words], cwd=folder, env=env, stdout=subprocess.PIPE) as p:
            p.stdout.readline()
            first = time.perf_counter() - start
            p.stdout.read()
    return f"first line at {first:.1f} s" + f", exit status {p.returncode}" * bool(p.returncode)


def api_calls() -> Iterator[tuple[str, Callable[[], object]]]:
    for rows in (8, 2048):
        x = np.random.default_rng(0).standard_normal((rows, 4096), "float32")
        inputs = [x, np.ones(4096, "float32")]
        y = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        opgauge.check(NORM, inputs, y)  # The first call imports the ops.
        yield f"expect, {rows}x4096", partial(opgauge.expect, NORM, inputs)
        yield f"check, {rows}x4096", partial(opgauge.check, NORM, inputs, y)
        yield f"check, {rows}x4096, failing", partial(opgauge.check, NORM, inputs, y * 1.001)
        yield f"assert_correct, {rows}x4096", partial(opgauge.assert_correct, NORM, inputs, y)


def rows(folder: str) -> Iterator[tuple[str, Callable[[], object]]]:
    for code in ("import opgauge", "from opgauge import check"):
        yield code, partial(subprocess.run, [sys.executable, "-c", code], check=True)
    yield from api_calls()
    yield from ((options, partial(run, options, folder)) for options in COMMANDS)


def suites(folder: str) -> Iterator[tuple[str, Callable[[], object]]]:
    for op in (op for op in every_op() if (BUNDLED / op.id).is_dir()):
        for backend in ("numpy", "wgpu"):
            options = f"verify --suite edge --op {op.id} --backend {backend}"
            yield options, partial(run, options, folder)


def main(text: str = "") -> None:
    with tempfile.TemporaryDirectory() as folder:
        chosen = suites(folder) if text == "suites" else (r for r in rows(folder) if text in r[0])
        for label, work in chosen:
            start = time.perf_counter()
            found = work()
            note = f" ({found})" if isinstance(found, str) else ""
            print(f"{time.perf_counter() - start:8.3f} s  {label}{note}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
