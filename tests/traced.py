"""The bundled kernels in the sanitizer, on made-up devices, with lines traced to the templates."""

import math
import re
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from unittest.mock import patch

from jinja2 import DictLoader

from opgauge.backends.interface import BackendSpec
from opgauge.backends.webgpu import backend
from opgauge.backends.webgpu.sanitizer import DEVICE, SanitizerBackend
from opgauge.backends.wgsl.kernels import expressions, families, shader, tiles
from opgauge.backends.wgsl.kernels.ops import bundled_plan
from opgauge.backends.wgsl.sanitizer.portability import DEFAULT_LIMITS
from opgauge.cases.case import Case
from opgauge.run.in_process import InProcess
from opgauge.run.runner import Settings, run_case

TEXTS = {
    path.name: path.read_text("utf-8")
    for path in sorted(Path(shader.__file__).with_name("templates").glob("*.wgsl"))
}
_MARK = re.compile(r" // from (\S+)")
_BARRIER = re.compile(r"(workgroup|storage)Barrier\(\);")
_STEPS = 50_000_000


def _lines():
    """Those that give code, by `file:line`."""
    for name, text in TEXTS.items():
        code = re.sub(r"(?s)\{#.*?#\}", lambda found: "\n" * found[0].count("\n"), text)
        for number, line in enumerate(re.sub(r"(^| )// .*", "", code, flags=re.M).split("\n"), 1):
            if line.strip() and not line.endswith("%}"):
                yield f"{name}:{number}", line


LINES = dict(_lines())
_STATEMENT = re.compile(r" +(?!const |continuing )[^ }].*[;{]")
STATEMENTS = [place for place, line in LINES.items() if _STATEMENT.fullmatch(line)]
BARRIERS = [place for place in STATEMENTS if _BARRIER.search(LINES[place])]


def _marked(name, text, first=1):
    lines = {f"{name}:{n}": line for n, line in enumerate(text.split("\n"), first)}
    return "\n".join(line + f" // from {at}" * (at in LINES) for at, line in lines.items())


@cache
def _marked_functions(functions=expressions._functions):
    return {
        function: _marked(name, source, 1 + TEXTS[name].partition(source)[0].count("\n"))
        for function, source in functions().items()
        for name in expressions._LIBRARIES
        if source in TEXTS[name]
    }


_TEMPLATES = shader._TEMPLATES.overlay(
    loader=DictLoader({name: _marked(name, text) for name, text in TEXTS.items()})
)
_OF_LARGE_CASES = {
    (shader, "_BAKED_BYTES"): 0,
    (tiles, "_MULTIPROCESSORS"): 1,
    (families, "_BUSY_LANES"): 1,
    (families, "_CACHED_BYTES"): 0,
}


@dataclass(frozen=True)
class Target:
    """All that a route depends on, apart from the case."""

    features: tuple[str, ...] = ("shader-f16", "subgroups")
    is_software: bool = False
    has_default_limits: bool = False
    as_if_large: bool = False
    """Thresholds are lowered, so that a small case takes the route and the grid of a large one."""

    @property
    def device(self):
        limits = DEVICE.limits | (DEFAULT_LIMITS if self.has_default_limits else {})
        features = frozenset(self.features)
        return replace(DEVICE, features=features, limits=limits, is_software=self.is_software)

    def plan(self, call):
        settings = {(shader, "_TEMPLATES"): _TEMPLATES}
        settings[expressions, "_functions"] = _marked_functions
        with ExitStack() as stack:
            for where, value in (settings | (_OF_LARGE_CASES if self.as_if_large else {})).items():
                stack.enter_context(patch.object(*where, value))
            made = bundled_plan(replace(call, views={}), self.device)
        return replace(made, passes=tuple(map(self._traced, made.passes)))

    def _traced(self, step):
        marks = (_MARK.search(line) for line in step.source.split("\n"))
        origins = tuple(mark[1] if mark else "" for mark in marks)
        count = math.prod(step.grid)
        grid = (count // 2 + 1, 2, 1) if self.as_if_large else step.grid
        return replace(step, source=_MARK.sub("", step.source), origins=origins, grid=grid)


GPU = Target()
LARGE = Target(as_if_large=True)
PLAIN_GPU = Target((), has_default_limits=True)
SOFTWARE = Target(is_software=True)
PLAIN_SOFTWARE = Target((), is_software=True)
TARGETS = (
    *(GPU, LARGE, PLAIN_GPU, SOFTWARE, PLAIN_SOFTWARE),
    Target(("shader-f16",), has_default_limits=True),
    Target(("subgroups",), has_default_limits=True, as_if_large=True),
)


@dataclass(frozen=True)
class Trial:
    case: Case
    target: Target

    def __str__(self):
        return f"{self.case.call.op.name} {self.case.name} on {self.target}"

    @cached_property
    def plan(self):
        return self.target.plan(self.case.call)

    def run(self, edited=None):
        """As `verify --backend sanitizer` does, at each subgroup size."""
        with (
            patch.object(SanitizerBackend, "device", self.target.device),
            patch.object(backend, "bundled_plan", lambda *_: edited or self.plan),
        ):
            sanitizer = InProcess(SanitizerBackend(BackendSpec("sanitizer", steps=_STEPS)))
            return run_case(self.case, sanitizer, Settings(timeout=600, run_skipped=True))

    def findings_in(self, result):
        """A clue only explains a wrong result, and a plan may use the limits that it is given."""
        return [
            each
            for each in result.findings
            if each.weight != "clue" and (self.target.has_default_limits or each.weight != "limit")
        ]

    def without_barrier(self, source, line):
        """What comes of deleting it from each pass that has this shader. Lines count from 0."""
        lines = source.split("\n")
        lines[line] = _BARRIER.sub("_ = 0u + WORKGROUP_SIZE;", lines[line])
        passes = [
            replace(step, source="\n".join(lines), origins=_with(step.origins, line, "deleted"))
            if step.source == source
            else step
            for step in self.plan.passes
        ]
        result = self.run(replace(self.plan, passes=tuple(passes)))
        assert result.status in ("pass", "fail"), result.reason
        if any(each.kind == "race" for each in result.faults):
            return "found"
        return "missed" if "deleted" in reached_by(result) else "not reached"


def barriers_in(step):
    """The line of each, counted from 0, and its place in a template."""
    return [(line, place) for line, place in enumerate(step.origins) if place in BARRIERS]


def reached_by(result):
    return {place for each in result.inspections for place, _ in each.reached}


def _with(items, position, item):
    return (*items[:position], item, *items[position + 1 :])
