"""The memory and time that judging takes beyond a case's tensors, on two large ops."""

import runpy
import time
import tracemalloc
from pathlib import Path

import numpy as np

import opgauge

runpy.run_path(str(Path(__file__).parents[1] / "examples/causal_attention.py"))


def attention(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
    y = np.empty_like(q)
    for head in np.ndindex(q.shape[:2]):
        scores = q[head].astype("float32") @ k[head].T.astype("float32") / q.shape[-1] ** 0.5
        scores[~np.tri(len(scores), dtype=bool)] = -np.inf
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        y[head] = weights @ v[head].astype("float32") / weights.sum(-1, keepdims=True)
    return y


def measure(label: str, op: str, inputs: list[np.ndarray], right: np.ndarray) -> None:
    for output in (right, np.roll(right, 1, -2)):
        tracemalloc.start()
        start = time.perf_counter()
        status = opgauge.check(op, inputs, output).status
        seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{label}: {status} in {seconds:.1f} s and {peak / 1e6:,.0f} MB", flush=True)


def main() -> None:
    random = np.random.default_rng(0)
    a, b = random.standard_normal((2, 4096, 4096), "float32")
    measure("MatMul 4096x4096x4096 float32", "MatMul", [a, b], a @ b)
    qkv = list(random.standard_normal((3, 1, 2, 8192, 128)).astype("float16"))
    measure("causal attention 1x2x8192x128 float16", "CausalAttention", qkv, attention(*qkv))


if __name__ == "__main__":
    main()
