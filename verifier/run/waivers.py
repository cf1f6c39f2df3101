"""The expected-failures file."""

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
        return next((each.reason for each in self.failure if each.covers(result, device)), None)
