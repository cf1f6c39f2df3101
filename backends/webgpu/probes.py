"""Measuring a device: how long plans take, its subgroups, and whether it cuts loops short."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from itertools import cycle, islice

import numpy as np

from opgauge.backends.timing import Timing, sample
from opgauge.backends.webgpu.executor import Executor
from opgauge.backends.webgpu.memory import Contents, Region, check_sizes
from opgauge.backends.wgsl.plan import Pass, Storage, fold
from opgauge.spec.errors import Unsupported
from opgauge.spec.shapes import ceil_div

_PROBE_ITERATIONS = 1 << 20
_ROTATED_BYTES = 1 << 28
"""Several times a GPU's last cache. A software adapter's kernels hardly notice theirs."""
_MOST_RUNS = 128
_WAKING_SECONDS = 0.15


def loop_cap(executor: Executor) -> int | None:
    """How many iterations a long loop really gets, if that is fewer than it asks for."""
    executor.dispatch([_long_loop(executor)])
    done = int(executor.read("state", 4, 4).view(np.uint32)[0])
    executor.release()
    return done if done < _PROBE_ITERATIONS else None


def subgroup_size(executor: Executor) -> int:
    bindings = {(0, 0): Storage("found", writable=True)}
    executor.compile(step := Pass(_shader("subgroup_probe.wgsl"), dict(bindings), (1, 1, 1)))
    executor.allocate("found", 4)
    executor.dispatch([step])
    size = int(executor.read("found", 0, 4).view(np.uint32)[0])
    executor.release()
    return size


def upload(executor: Executor, region: Region, contents: Contents) -> None:
    executor.allocate(region.name, region.total)
    for piece in region.pieces():
        executor.write(region.name, piece.start, region.initial(piece, contents))


def time_passes(
    executor: Executor, passes: Sequence[Pass], memory: Mapping[Region, Contents]
) -> Timing:
    """Each run takes the next of several copies of the buffers, so none finds its data cached."""
    if "timestamp-query" not in executor.device.features:
        raise Unsupported("the device has no timestamp queries")
    rotated = _ROTATED_BYTES // (8 if executor.device.is_software else 1)
    copies = min(_MOST_RUNS, ceil_div(rotated, sum(each.total for each in memory)))
    runs = [[_on_copy(step, number) for step in passes] for number in range(copies)]
    rotation = cycle(runs)

    def batch(count: int) -> float:
        executor.dispatch(busy_work)  # Runs while the batch is being encoded.
        return executor.dispatch(
            [step for run in islice(rotation, count) for step in run], timed=True
        )

    try:
        for step in runs[0]:
            executor.compile(step)
        executor.allocate("fence", 16)
        for region, contents in memory.items():
            first, *others = (f"{region.name} {number}" for number in range(copies))
            upload(executor, replace(region, name=first), contents)
            for name in others:
                executor.allocate(name, region.total)
                for piece in region.pieces():
                    executor.copy(first, name, piece)
        busy_work = _raise_clocks(executor)
        return sample(batch, "timestamp queries", _MOST_RUNS)
    finally:
        executor.release()


def time_copy(executor: Executor, nbytes: int) -> tuple[int, Timing]:
    """Times a kernel that moves about `nbytes`, reads and writes together, and says how many."""
    words = max(1, min(nbytes // 2, check_sizes({}, executor.device)) // 16)
    bindings = {(0, 0): Storage("source", writable=False), (0, 1): Storage("copy", writable=True)}
    step = Pass(_shader("copy.wgsl"), dict(bindings), fold(ceil_div(words, 256)))
    noise = np.resize(np.random.default_rng(0).random(1 << 16, np.float32), 4 * words)
    contents = Contents(noise, guard=np.uint8(0))
    memory = {Region(name, noise.nbytes, 0, True): contents for name in ("source", "copy")}
    return 32 * words, time_passes(executor, [step], memory)


def _long_loop(executor: Executor) -> Pass:
    step = Pass(_shader("loop_probe.wgsl"), {(0, 0): Storage("state", writable=True)}, (1, 1, 1))
    executor.compile(step)
    executor.allocate("state", 12)
    executor.write("state", 0, np.array([_PROBE_ITERATIONS, 0, 0], np.uint32))
    return step


def _raise_clocks(executor: Executor) -> list[Pass]:
    """A GPU that is mostly idle slows its clocks. Wakes it, and returns 20 ms more of work."""
    if executor.device.is_software:
        return []
    step, spent = _long_loop(executor), 0.0
    while spent < _WAKING_SECONDS:
        spent += (seconds := max(1e-3, executor.dispatch([step], timed=True)))
    return [step] * math.ceil(0.02 / seconds)


def _on_copy(step: Pass, number: int) -> Pass:
    bindings = {
        key: replace(each, buffer=f"{each.buffer} {number}") if isinstance(each, Storage) else each
        for key, each in step.bindings.items()
    }
    # Runs on separate buffers could overlap. One that they may all write keeps them in order.
    fence = {(0, max(step.groups[0], default=0) + 1): Storage("fence", writable=True)}
    return replace(step, bindings=bindings | fence)


def _shader(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
