"""What a correct kernel is allowed to do."""

from dataclasses import dataclass, replace

from opgauge.spec.dtypes import USUAL_FLOATS
from opgauge.spec.errors import InvalidInput, unknown
from opgauge.spec.formats import FLOAT32, FORMATS, Format


@dataclass(frozen=True)
class Accuracy:
    """The error of one operation on exact operands. Each primitive states its own."""

    ulps: float
    """Of the working format, relative to the result."""
    absolute: float = 0.0
    per_unit: float = 0.0
    """More ULPs, for each unit of the operand's magnitude."""


@dataclass(frozen=True)
class Profile:
    name: str
    ieee: bool
    """Nearest-even with subnormals, and a maths library's functions. Otherwise all that WGSL
    allows: either neighbour, flushing to zero, and its accuracy table."""
    any_order: bool
    """Bound sums for every order and rounding, not only for those in real use."""
    working: Format = FLOAT32
    """The format of intermediate results."""

    @property
    def rounding(self) -> float:
        """The error of + - and *, in ULPs."""
        return 0.5 if self.ieee else 1.0

    @property
    def underflow(self) -> float:
        """The absolute error of any operation whose result is subnormal."""
        return self.working.tiny * (self.working.ulp if self.ieee else 1)

    def insists(self, target: Format) -> bool:
        """Whether a required rounding binds. To float32 it only forbids fusion, as WGSL cannot."""
        return self.ieee or target != FLOAT32

    def worst_case(self) -> "Profile":
        return replace(WORST_CASE, working=self.working)


PORTABLE = Profile("portable", ieee=False, any_order=False)
STRICT = Profile("strict", ieee=True, any_order=False)
WORST_CASE = Profile("worst-case", ieee=False, any_order=True)
PROFILES = {profile.name: profile for profile in (PORTABLE, STRICT, WORST_CASE)}


def profile_named(name: str, accumulate: str = "float32") -> Profile:
    if name not in PROFILES:
        raise InvalidInput(unknown("profile", name, PROFILES))
    if accumulate not in USUAL_FLOATS:
        raise InvalidInput(unknown("accumulation type", accumulate, USUAL_FLOATS))
    return replace(PROFILES[name], working=FORMATS[accumulate])
