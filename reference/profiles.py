"""What a correct kernel is allowed to do. Every accuracy constant is here, with its source."""

from dataclasses import dataclass, replace

from opgauge.spec.errors import InvalidInput, unknown
from opgauge.spec.formats import FLOAT32, FORMATS, Format


@dataclass(frozen=True)
class Profile:
    """Errors of single operations are in ULPs of the working format, unless named absolute."""

    name: str
    ieee: bool
    """Nearest-even with subnormals. Otherwise either neighbour, and flushing to zero."""
    any_order: bool
    """Bound sums for every order and rounding, not only for those in real use."""
    div: float
    sqrt: float
    rsqrt: float
    exp: float
    exp_per_unit: float
    erf: float
    erf_absolute: float
    sigmoid: float
    sigmoid_absolute: float
    log: float
    log_absolute: float
    tanh: float
    tanh_absolute: float
    working: Format = FLOAT32
    """The format of intermediate results."""

    @property
    def rounding(self) -> float:
        """The error of + - and *."""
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


PORTABLE = Profile(
    "portable",
    ieee=False,
    any_order=False,
    # The accuracy table of the WGSL specification. sqrt inherits from 1 / inverseSqrt, and
    # a kernel may spell rsqrt as 1 / sqrt.
    div=2.5,
    sqrt=2 + 2.5,
    rsqrt=2 + 2.5 + 2.5,
    exp=3,
    exp_per_unit=2,
    log=3,
    log_absolute=2**-21,
    tanh=4,
    tanh_absolute=1e-5,
    # WGSL has no erf. Abramowitz and Stegun's 7.1.26, the usual stand-in, is good to 1.5e-7
    # in exact arithmetic. In float32, PyTorch's GELU on the CPU reaches 7.4e-7.
    erf=4,
    erf_absolute=8e-7,
    # (1 + tanh(x / 2)) / 2, with the absolute 1e-5 that WGSL allows tanh.
    sigmoid=4,
    sigmoid_absolute=5e-6,
)

STRICT = Profile(
    "strict",
    ieee=True,
    any_order=False,
    # Two roundings, for a multiplication by the reciprocal.
    div=1,
    # A few ULP, as maths libraries give. sqrt may be part of an rsqrt that is good to 2.
    sqrt=2,
    rsqrt=2,
    exp=4,
    exp_per_unit=0,
    log=4,
    log_absolute=0,
    tanh=4,
    tanh_absolute=0,
    erf=4,
    erf_absolute=0,
    # exp, an addition and a division.
    sigmoid=4 + 0.5 + 1,
    sigmoid_absolute=0,
)

WORST_CASE = replace(PORTABLE, name="worst-case", any_order=True)

PROFILES = {profile.name: profile for profile in (PORTABLE, STRICT, WORST_CASE)}


def profile_named(name: str, accumulate: str = "float32") -> Profile:
    if name not in PROFILES:
        raise InvalidInput(unknown("profile", name, PROFILES))
    if accumulate not in FORMATS:
        raise InvalidInput(unknown("accumulation type", accumulate, FORMATS))
    return replace(PROFILES[name], working=FORMATS[accumulate])
