"""The expected-failures file."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from pydantic import Field

from opgauge.results import Result
from opgauge.spec.model import TomlModel


class Waiver(TomlModel):
    case: str
    """A case's name or `Op/name`, either of which may hold `*` and `?`."""
    reason: str = Field(pattern=r"\S")
    backend: str | None = None
    device: str = ""
    """Part of the device's name."""
    error: bool = False
    """Whether it also excuses an `error`: a crash, a hang or a shader that does not compile."""

    def covers(self, result: Result, device: str) -> bool:
        names = result.case, result.title, f"{result.op}/{result.case}"
        return (
            any(self.case == name or fnmatchcase(name, self.case) for name in names)
            and self.backend in (None, result.backend)
            and self.device.lower() in device.lower()
        )


class Waivers(TomlModel):
    failure: list[Waiver] = []

    def reason_for(self, result: Result, device: str) -> str | None:
        fitting = (each for each in self.failure if each.error or result.status != "error")
        return next((each.reason for each in fitting if each.covers(result, device)), None)

    def unmatched(self, results: Sequence[Result], devices: Mapping[str, str]) -> list[str]:
        """The entries that cover no judged result. `devices` names each backend's."""
        judged = [result for result in results if result.was_judged]
        return [
            each.case
            for each in self.failure
            if not any(each.covers(result, devices[result.backend]) for result in judged)
        ]
