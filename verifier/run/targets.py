"""What is under test, from the options that name it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opgauge.backends.interface import BackendSpec
from opgauge.backends.wgsl.launch.loading import read_launch
from opgauge.backends.wgsl.launch.model import LaunchFile
from opgauge.cases.case import Case, UnsupportedCase
from opgauge.reference.importers.imported import Imported
from opgauge.reference.ops.op import Op
from opgauge.reference.ops.registry import find
from opgauge.spec.errors import InvalidInput, located


@dataclass(frozen=True)
class Targets:
    names: Sequence[str] = ()
    adapter: str | None = None
    kernel: Path | None = None
    arrays: str | None = None
    outputs: Path | None = None
    allow_commands: bool = False

    @property
    def required(self) -> list[BackendSpec]:
        names = list(self.names) + (["outputs"] if self.outputs else [])
        if not names:
            names = ["wgpu"] if self.kernel else ["numpy", "wgpu"] if self.adapter else ["numpy"]
        specs = [self.spec(name) for name in dict.fromkeys(names)]
        if self.adapter and "wgpu" not in names:
            raise InvalidInput("--adapter chooses among the adapters of --backend wgpu")
        if self.allow_commands and not self.kernel:
            raise InvalidInput("--allow-commands needs a launch file: --kernel FILE")
        if self.arrays and not any(spec.is_function for spec in specs):
            raise InvalidInput("--arrays needs a Python kernel: --backend file.py:function")
        return specs

    def spec(self, name: str) -> BackendSpec:
        """With only the options that concern this backend, so that it can be replayed alone."""
        return BackendSpec(
            name,
            self.adapter if name == "wgpu" else None,
            self.kernel,
            self.arrays if BackendSpec(name).is_function else None,
            self.outputs if name == "outputs" else None,
            allow_commands=self.allow_commands,
        )

    @property
    def optional(self) -> list[BackendSpec]:
        """With nothing named, wgpu runs too where it can."""
        return [BackendSpec("wgpu")] if self == Targets() else []

    @property
    def launch(self) -> LaunchFile | None:
        return read_launch(self.kernel, find) if self.kernel else None

    def for_op(self, op: Op | None) -> "Targets":
        """A Python kernel takes what its reference does, unless `arrays` says otherwise."""
        if not isinstance(op, Imported):
            return self
        if not (self.names or self.outputs):
            raise InvalidInput(f"name the kernel of {op.name} with --backend")
        specs = [BackendSpec(name) for name in self.names]
        for spec in specs:
            if op.calling and op.calling.differentiated and not spec.is_function:
                raise InvalidInput(f"--backward needs a Python kernel, not {spec.name}")
        takes_tensors = op.calling and any(spec.is_function for spec in specs)
        return replace(self, arrays=self.arrays or ("torch" if takes_tensors else None))

    def op(self, given: str | None) -> str | None:
        """The op to select. A launch file names its own."""
        if self.kernel is None:
            return given
        own = find(read_launch(self.kernel, find).op)
        if given and find(given) is not own:
            raise InvalidInput(f"--op {given} is not the op of {self.kernel}, {own.name}")
        return own.id

    def check(self, cases: Sequence[Case | UnsupportedCase], when: str | None) -> None:
        ops = {case.op_id for case in cases if isinstance(case, Case)}
        if len(ops) > 1 and any(spec.is_function for spec in self.required):
            raise InvalidInput("a Python kernel computes one op: name it with --op")
        for case in cases:
            if when and isinstance(case, Case):
                with located(f"--when, on case {case.name!r}"):
                    case.meets(when)
