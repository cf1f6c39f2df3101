"""The bundled WGSL kernels on a GPU: beside their peers, or on random shapes.

python benchmarks/kernels.py peers
python benchmarks/kernels.py models [tuned | unseen]
python benchmarks/kernels.py random [SEED]
python benchmarks/kernels.py matmul
"""

import math
import statistics
import sys
from collections.abc import Iterator
from itertools import cycle
from random import Random

from model_shapes import TUNED, UNSEEN, Layer, Transformer, model_cases

from opgauge.backends.interface import BackendSpec
from opgauge.backends.wgsl.kernels.families import WORKGROUP_ELEMENTS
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
    from peer_onnxruntime import OnnxRuntime
    from peer_pytorch import time_pytorch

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


def at_model_shapes(bench: Bench, models: list[Transformer | Layer]) -> None:
    from peer_onnxruntime import OnnxRuntime
    from peer_pytorch import time_pytorch

    onnx_runtime, ratios = OnnxRuntime(), []
    print("| Case | opgauge | Of a copy | ONNX Runtime WebGPU | PyTorch eager |")
    print("|---|--:|--:|--:|--:|")
    for kind, cases in model_cases(models).items():
        for case in cases:
            [ours], inputs = bench.measure(case), case.make_inputs()
            times = onnx_runtime.time(case.call, inputs), time_pytorch(case.call, inputs, False)
            ratios.append([theirs / ours.microseconds for theirs in times])
            cells = " | ".join(f"{each:.1f}" for each in times)
            print(f"| {case.name} | {ours.microseconds:.1f} | {ours.share_of_copy:.0%} | {cells} |")
        print(f"| **{kind}** | | | {means_of(ratios[-len(cases) :])} |")
    print(f"| **Geometric mean of their time over ours** | | | {means_of(ratios)} |")


def means_of(ratios: list[list[float]]) -> str:
    return " | ".join(f"{statistics.geometric_mean(x):.2f}x" for x in zip(*ratios, strict=True))


def matmul_beside_pytorch(bench: Bench) -> None:
    from peer_pytorch import time_pytorch

    for case in Selection(op="MatMul", suites=["fixtures"], file_name="bench.json").load().cases:
        [ours] = bench.measure(case)
        theirs = time_pytorch(case.call, case.make_inputs(), compiled=False)
        rate = ours.gflops * ours.microseconds / theirs
        print(f"{ours.title}: {ours.figures}; PyTorch {rate:,.0f} GFLOP/s")


def on_random_shapes(bench: Bench, seed: int) -> None:
    shares = []
    for case in random_cases(seed):
        [found] = bench.measure(case)
        again = read_again(case) / case.call.nbytes
        print(f"{found.title}: {found.figures} {found.reason}{' (read twice)' * bool(again)}")
        shares.append((found.share_of_copy, found.share_of_copy * (1 + again)))
    for name, each in zip(("Once", "With second reads"), zip(*shares, strict=True), strict=True):
        low, median = sum(share < 0.6 for share in each), statistics.median(each)
        print(f"{name}: median {median:.0%}, least {min(each):.0%}, {low} below 60%")


def read_again(case: Case) -> int:
    """The bytes of an input whose groups are too large for a workgroup's registers."""
    call = case.call
    name, x = next(iter(call.inputs.items()))
    if call.op.name == "GatedRMSNorm":
        group = call.inputs["scale"].size
    else:
        group = math.prod(x.shape[axis] for axis in call.axes) if "Norm" in call.op.name else 1
    return call.tensor_bytes[name] * (group > WORKGROUP_ELEMENTS)


if __name__ == "__main__":
    with session.started([BackendSpec("wgpu")]) as ([worker], _):
        print(worker.description)
        timer = Bench(worker, Settings(), tune=False)
        if sys.argv[1] == "peers":
            against_peers(timer)
        elif sys.argv[1] == "models":
            sets = {"tuned": TUNED, "unseen": UNSEEN}
            at_model_shapes(timer, [model for name in sys.argv[2:] or sets for model in sets[name]])
        elif sys.argv[1] == "matmul":
            matmul_beside_pytorch(timer)
        else:
            on_random_shapes(timer, int(sys.argv[2]) if sys.argv[2:] else 0)
