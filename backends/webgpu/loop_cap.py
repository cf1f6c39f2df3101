"""Whether an adapter that silently ends long loops has done so in a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from importlib.resources import files

import numpy as np

from opgauge.backends.webgpu.executor import Executor
from opgauge.backends.webgpu.memory import Contents, Region
from opgauge.backends.webgpu.probes import upload
from opgauge.backends.wgsl.language.module import Module
from opgauge.backends.wgsl.plan import Pass, Slot, Storage
from opgauge.backends.wgsl.splicing import spliced
from opgauge.backends.wgsl.syntax.tokens import tokenize

_CANARY = "the canary"


def cuts_short(
    executor: Executor, passes: Sequence[Pass], memory: Mapping[Region, Contents]
) -> bool:
    """Runs it again, with a short loop wherever an entry point ends."""
    if not any(map(_has_loop, passes)):
        return False
    try:
        for step in (marked := [_with_canary(each) for each in passes]):
            executor.compile(step)
        for region, contents in memory.items():
            upload(executor, region, contents)
        executor.allocate(_CANARY, 8)
        executor.write(_CANARY, 0, np.array([4, 0], np.uint32))
        executor.dispatch(marked)
        return bool(executor.read(_CANARY, 4, 4).any())
    finally:
        executor.release()


def _has_loop(step: Pass) -> bool:
    return any(token.text in ("for", "loop", "while") for token in tokenize(step.source))


def _with_canary(step: Pass) -> Pass:
    source, slot = _canary_in(step.source, step.entry, tuple(step.constants.items()))
    bindings = step.bindings | {slot: Storage(_CANARY, writable=True)}
    return replace(step, source=source, bindings=bindings)


@lru_cache(maxsize=64)
def _canary_in(
    source: str, entry: str, constants: tuple[tuple[str, float], ...]
) -> tuple[str, Slot]:
    module = Module(source, dict(constants))
    binding = 1 + max((each.slot[1] for each in module.variables.values() if each.slot), default=0)
    canary = files(__package__).joinpath("loop_canary.wgsl").read_text(encoding="utf-8")
    canary = canary.replace("BINDING", str(binding))
    return spliced(source, module.entries[entry], canary, last="opgauge_sing();"), (0, binding)
