"""The names that a launch file's expressions can use in one call."""

from dataclasses import dataclass
from typing import Any

from opgauge.backends.interface import Device
from opgauge.backends.wgsl.launch.model import LaunchFile
from opgauge.backends.wgsl.plan import fold
from opgauge.spec.expressions import BufferName, Definitions, Names, evaluate, names_for, names_of
from opgauge.spec.signature import Call, Signature


@dataclass(frozen=True)
class UniformName:
    name: str


def known_names(file: LaunchFile, op: Signature) -> list[str]:
    own = ["fold", "features", "limits", "tunables", *file.scratch, *file.uniforms, *file.values]
    return [*names_for(op), *own]


class Scope(Definitions):
    """Shared values are computed on first use, so one may rely on a `when` that guards it."""

    def __init__(self, file: LaunchFile, call: Call, device: Device) -> None:
        tunables = {name: call.tunables.get(name, value) for name, value in file.tunables.items()}
        known = {
            **names_of(call),
            "fold": lambda workgroups: list(fold(workgroups)),
            "features": sorted(device.features),
            "limits": Names("limit", device.limits),
            "tunables": Names("tunable", tunables),
            **{name: BufferName(name) for name in file.scratch},
            **{name: UniformName(name) for name in file.uniforms},
        }
        super().__init__(file.values, known, "values.")

    def buffer(self, expression: str) -> Any:
        """A binding's meaning. A shared value called `scale` must not hide the tensor."""
        own = self._known.get(expression)
        return own if isinstance(own, BufferName | UniformName) else evaluate(expression, self)
