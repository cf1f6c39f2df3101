"""What the pytest plug-in hands to a test."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

import pytest

from opgauge.backends.python.function import FunctionBackend
from opgauge.cases.case import Case, UnsupportedCase
from opgauge.cases.selection import Selection
from opgauge.cases.steering import Steering
from opgauge.functions.finding import find_op, names_a_file
from opgauge.judge.judge import Rules
from opgauge.reference.numerics.profiles import profile_named
from opgauge.reference.ops.op import op_of
from opgauge.reports.summary import inputs_of
from opgauge.reports.text import explanation, printable
from opgauge.results import Result
from opgauge.run.in_process import InProcess
from opgauge.run.marked import Marked
from opgauge.run.runner import Performer, Settings, run_case
from opgauge.run.sanitizing import runs_beside
from opgauge.run.targets import Targets
from opgauge.run.worker import Workers
from opgauge.spec.errors import InvalidInput

Limit: TypeAlias = str | Sequence[str] | Mapping[str, Any]
"""As on the command line, or as a table: `"K=64,128"` or `{"K": [64, 128]}`."""
_WGSL_BACKENDS = ("wgpu", "browser", "sanitizer")


def select(
    folder: Path,
    op: str | Path | Callable[..., Any] | None = None,
    paths: Sequence[str | Path] | str | Path = (),
    k: str | None = None,
    when: str | None = None,
    suite: str | None = None,
    dtype: Limit = (),
    attr: Limit = (),
    dim: Limit = (),
    kernel: str | Path | None = None,
    backward: bool = False,
) -> Marked:
    files = [folder / path for path in ([paths] if isinstance(paths, str | Path) else paths)]
    targets = Targets(kernel=folder / kernel if kernel else None)
    dtypes, attrs, dims = map(_as_options, (dtype, attr, dim))
    steering = Steering.parse(dtypes, attrs, dims, when, targets.launch)
    op = str(folder / str(op)) if isinstance(op, Path) or names_a_file(op) else op
    found, steering = find_op(op if callable(op) else targets.op(op), steering, backward)
    suites = [suite] if suite else []
    selection = Selection(files, found, k, suites=suites, steering=steering)
    cases = [
        case for case in selection.load().cases if not isinstance(case, Case) or case.meets(when)
    ]
    return Marked(selection, cases, targets.kernel)


def _as_options(limit: Limit) -> list[str]:
    if not isinstance(limit, Mapping):
        return [limit] if isinstance(limit, str) else list(limit)
    listed = {n: each if isinstance(each, list | tuple) else [each] for n, each in limit.items()}
    return [f"{name}={json.dumps(values)[1:-1]}" for name, values in listed.items()]


@dataclass(frozen=True)
class CaseUnderTest:
    case: Case | UnsupportedCase
    marked: Marked = field(repr=False)
    workers: Workers = field(repr=False)
    folder: Path = field(repr=False)
    """The test file's, which relative paths start from."""
    replay: str = field(repr=False)
    """The command that runs this test alone. No other has its patches, imports and ops."""
    kernel: str | Path | None = None
    """The mark's launch file. Without it, a WGSL backend would run the bundled kernel and pass."""
    results: list[Result] = field(default_factory=list, repr=False)

    def verify(
        self,
        backend: str | Callable[..., Any] = "wgpu",
        *,
        kernel: str | Path | None = None,
        allow_commands: bool = False,
        adapter: str | None = None,
        arrays: str | None = None,
        profile: str = "platform",
        accumulate: str = "float32",
        tolerance: Literal["both", "derived", "declared"] = "both",
        timeout: float = 60.0,
        sanitize: bool = True,
    ) -> Result:
        """Run the case as `verify` would, and pass, fail or skip the test accordingly."""
        kernel = kernel or (self.kernel if backend in _WGSL_BACKENDS else None)
        launch = self.folder / kernel if kernel else None
        if launch and callable(backend):
            raise InvalidInput("kernel= needs a WGSL backend: wgpu, browser or sanitizer")
        targets = Targets([self._name(backend)], adapter, launch, arrays, None, allow_commands)
        targets = targets.for_op(op_of(self.case.call) if isinstance(self.case, Case) else None)
        if launch and isinstance(self.case, Case):
            targets.op(self.case.op_id)
        settings = Settings(Rules(profile_named(profile, accumulate), tolerance), timeout)
        [spec] = targets.required
        worker: Performer = (
            InProcess(FunctionBackend(spec, backend))
            if callable(backend)
            else self.workers.get(spec)
        )
        result = run_case(self.case, worker, settings)
        if isinstance(backend, str):  # As written, since each machine has a path of its own.
            result.backend = backend
        result.backend += f" running {kernel}" if kernel else ""
        self.results.append(result)
        lines = []
        is_sanitized = sanitize and runs_beside(targets) and result.status != "skip"
        if is_sanitized and isinstance(self.case, Case):
            found = self.marked.sanitize(self.case, result, self.workers, targets, settings)
            if found and not result.is_bad:
                self.results.append(result := found)
                lines = [f"the sanitizer fails {found.title}, {inputs_of(found)}"]
        if result.is_bad:
            result.replay = self.replay
            lines += explanation(result, in_python=True)
            pytest.fail("\n".join(map(printable, lines)), pytrace=False)
        if not result.was_judged:
            pytest.skip(printable(result.reason))
        return result

    def _name(self, backend: str | Callable[..., Any]) -> str:
        if isinstance(backend, str):
            return str(self.folder / backend) if names_a_file(backend) else backend
        while isinstance(backend, partial):
            backend = backend.func
        named: Any = backend if hasattr(backend, "__qualname__") else type(backend)
        line = f" at line {named.__code__.co_firstlineno}" if named.__name__ == "<lambda>" else ""
        return f"{getattr(named, '__module__', '')}:{named.__qualname__}{line}"
