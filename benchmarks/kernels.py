"""The bundled WGSL kernels on a GPU: beside their peers, or on random shapes.

python benchmarks/kernels.py peers
python benchmarks/kernels.py random [SEED]
python benchmarks/kernels.py matmul
"""

import statistics
import sys
from collections.abc import Iterator
from itertools import cycle
from random import Random

from opgauge.backends.interface import BackendSpec
from opgauge.bench.measure import Bench
from opgauge.cases.case import Case
from opgauge.cases.factors import Factors
from opgauge.cases.selection import Selection
from opgauge.cases.sketch import Sketch
from opgauge.reference.ops.registry import find
from opgauge.run import session
from opgauge.run.runner import Settings
from opgauge.spec.attributes import Axes

OPS = [
    "LayerNormalization",
    "GatedRMSNorm",
    "GatedAdd",
    "BiasSplitGelu",
    "MeanVarianceNormalization",
]


def headline_cases() -> Iterator[Case]:
    """Every LayerNormalization benchmark, and the primary one of four other ops."""
    for op in OPS:
        cases = Selection(op=op, suites=["fixtures"], file_name="bench.json").load().cases
        yield from cases if op == OPS[0] else cases[:1]


def random_cases(seed: int, count: int = 40) -> Iterator[Case]:
    """Of 64 MiB or more, with widths from 2 to a million and every kind of axis."""
    random = Random(seed)
    for _, name in zip(range(count), cycle(OPS)):
        op, dtype = find(name), random.choice(["float32", "float16"])
        elements = int(2 ** random.uniform(24.1, 25))
        width = int(2 ** random.uniform(1, 20))
        width += random.choice([0, -width % 4])
        leading, attrs = (-(-elements // width),), {}
        if isinstance(Factors(op).reduction, Axes):
            middle = min(leading[0], random.randint(2, 300))
            leading = (-(-leading[0] // middle), middle)
            attrs = {"axes": sorted(random.sample(range(3), random.randint(1, 3)))}
        label = f"{dtype} {'x'.join(map(str, (*leading, width)))} {attrs.get('axes', '')}"
        yield Sketch(op, dtype, leading, width, attrs=attrs).case(label.strip())


def against_peers(bench: Bench) -> None:
    from peers import OnnxRuntime, time_pytorch

    onnx_runtime, ratios = OnnxRuntime(), ([], [], [])
    print("| Case | opgauge | Of a copy | PyTorch eager | torch.compile | ONNX Runtime WebGPU |")
    print("|---|--:|--:|--:|--:|--:|")
    for case in headline_cases():
        [ours], inputs = bench.measure(case), case.make_inputs()
        times = [time_pytorch(case.call, inputs, compiled) for compiled in (False, True)]
        times.append(onnx_runtime.time(case.call, inputs))
        for theirs, found in zip(times, ratios, strict=True):
            found += [theirs / ours.microseconds] if theirs else []
        cells = " | ".join(f"{each:.1f}" if each else "" for each in times)
        print(f"| {ours.title} | {ours.microseconds:.1f} | {ours.share_of_copy:.0%} | {cells} |")
    means = " | ".join(f"{statistics.geometric_mean(found):.2f}x" for found in ratios)
    print(f"| Geometric mean of their time over ours | | | {means} |")


def matmul_beside_pytorch(bench: Bench) -> None:
    from peers import time_pytorch

    for case in Selection(op="MatMul", suites=["fixtures"], file_name="bench.json").load().cases:
        [ours] = bench.measure(case)
        theirs = time_pytorch(case.call, case.make_inputs(), compiled=False)
        rate = ours.gflops * ours.microseconds / theirs
        print(f"{ours.title}: {ours.figures}; PyTorch {rate:,.0f} GFLOP/s")


def on_random_shapes(bench: Bench, seed: int) -> None:
    shares = []
    for case in random_cases(seed):
        [found] = bench.measure(case)
        print(f"{found.title}: {found.figures} {found.reason}")
        shares += [found.share_of_copy] if found.share_of_copy else []
    low = sum(share < 0.6 for share in shares)
    print(f"median {statistics.median(shares):.0%}, least {min(shares):.0%}, {low} below 60%")


if __name__ == "__main__":
    with session.started([BackendSpec("wgpu")]) as ([worker], _):
        print(worker.description)
        timer = Bench(worker, Settings(), tune=False)
        if sys.argv[1] == "peers":
            against_peers(timer)
        elif sys.argv[1] == "matmul":
            matmul_beside_pytorch(timer)
        else:
            on_random_shapes(timer, int(sys.argv[2]) if sys.argv[2:] else 0)
