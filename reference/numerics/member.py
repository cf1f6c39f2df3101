"""The arithmetic of one imagined correct kernel, which really makes every error that it may.

A few members show how far apart correct kernels lie, which is far less than the bound. Each
rounds on a grid of its own, so equal values err alike within a member and not between members.
"""

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import Any, TypeVar

from opgauge.reference.ir.primitive import Step
from opgauge.reference.numerics.ball import Ball, Radius
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.numerics.plain import Plain
from opgauge.reference.numerics.profiles import Profile
from opgauge.spec.arrays import Namespace, namespace
from opgauge.spec.formats import FLOAT32, Array, Format, Shape

Fact = TypeVar("Fact")

CLOSE = 10
"""A decision may go either way if its margin is within this many times a member's error."""
FIRST_FEW = 4
"""Most outputs pass on these members, so they are spared what only a rare output needs."""
ROUNDS_EVERYWHERE, _ROUNDS_NOWHERE = 1, 3
_USUALLY = 0.75
"""Those two members make every optional rounding and none. The other odd ones make this share."""
_LEAN = 0.18
"""What a member adds to every rounding that need not be to nearest, in ULPs. It is half
of what truncating loses on average."""
_SATURATED = 1 / 128
"""In ULPs: near enough to a number of the format to stand for it."""
_USUAL_GAP = 0.75
"""In ULPs. The gap around a number is from half to all of one."""
_SYSTEMATIC = 0.55
"""The share of a function's allowance that a member gives to one kind of systematic error. The
whole allowance is then still within the limits of the noise test."""


def sawtooth(x: Array) -> Array:
    """The error of rounding to a whole number."""
    error = namespace(x).round(x)
    error -= x
    return error


@dataclass
class Facts:
    """What the evaluation without errors found, for all the members to use."""

    rules: Bounded
    narrow: bool
    """Whether the call has tensors in half precision or less, and so may use tensor cores."""
    undefined: bool = False
    """Whether some integer has no certain value, which members have no way to show."""
    optional_roundings: set[int] = field(default_factory=set)
    found: dict[tuple[int, int], Any] = field(default_factory=dict)
    steady: set[int] = field(default_factory=set)
    """The identities of the arrays that are the same in every member."""


class Member:
    """The one without a `number` makes no errors, and must run first."""

    def __init__(
        self, facts: Facts, number: int | None, rounds_at: Container[int] | None = None
    ) -> None:
        """`rounds_at` names the only optional roundings that it makes. If there are any, its
        functions are exact, so that its errors show what those roundings do.
        """
        self.facts, self.number, self._rounds_at = facts, number, rounds_at
        self.rules: Bounded = facts.rules
        self.profile: Profile = facts.rules.profile
        self.xp: Namespace = facts.rules.xp
        self.errs = number is not None
        self._random, self._task, self._asked = Random(number), 0, 0
        self.rounds_really = number is not None and number % 2 == 1
        """Whether it rounds to T on T's own grid. Inputs lie on that, so its errors are special:
        adding a small constant, for one, may change nothing.
        """
        self.adds_really = number is not None and number % 4 == 3
        """Likewise in the working format."""
        self._grid = 1.0 if self.rounds_really else 2 ** -self._random.random()

    def apply(self, step: Step, operands: list[Array], params: Mapping[str, Any]) -> Array:
        self._task, self._asked = self._task + 1, 0
        return step.primitive.noise(self, *operands, **params)

    def load(self, stored: Array) -> Array:
        return Plain(xp=self.xp).load(stored)

    def move(self, movement: Callable[[Array], Array], value: Array) -> Array:
        return movement(value)

    def plain(self, value: Array) -> Array:
        return self.xp.on_host(value)

    def recall(self, find: Callable[[], Fact]) -> Fact:
        """What `find` gave at this point of the evaluation without errors."""
        self._asked += 1
        if not self.errs:
            self.facts.found[self._task, self._asked] = find()
        fact: Fact = self.facts.found[self._task, self._asked]
        return fact

    def shared(self, compute: Callable[[], Array], *operands: Array) -> Array:
        """`compute()`, which is done only once if no member has changed its operands."""
        if not self.recall(lambda: all(id(x) in self.facts.steady for x in operands)):
            return compute()
        result = self.recall(compute)
        self.facts.steady.add(id(result))
        return result

    def sign(self) -> float:
        return self._random.choice((-1.0, 1.0)) * self.errs

    def uniform(self) -> float:
        return self._random.uniform(-1, 1) * self.errs

    def scale(self) -> float:
        """By which to multiply the numbers of one step, to put them on this member's grid."""
        return 2 ** -self._random.random() if self.errs and not self.adds_really else 1.0

    def order(self, count: int) -> list[int]:
        return self._random.sample(range(count), count) if self.errs else list(range(count))

    def coins(self, shape: Shape) -> Array:
        """True for half of the elements, and for the other half in this member's twin."""
        pair, twin = divmod(self.number or 0, 2)
        places = self.xp.arange(math.prod(shape), dtype=self.xp.float64, device=self.xp.device)
        step = Random(f"{pair} {self._task}").random()
        return self.xp.reshape((sawtooth((places + 1) * step) > 0) ^ bool(twin), shape)

    def rounded(self, x: Array, to: Format | None = None) -> Array:
        """To the working format, unless another is given."""
        profile, to = self.profile, to or self.profile.working
        x = self.flushed(x, to)
        if not self.errs:
            return x
        if to == profile.working:
            scale, is_nearest = self.scale(), profile.rounding == 0.5
        else:
            scale, is_nearest = self._grid, profile.converts_to_nearest
        if to == FLOAT32 and self.rounds_really and self.facts.narrow:
            scale, is_nearest = 1.0, True  # Or else it would break the ties of a later rounding.
        lean = 0.0 if is_nearest else self.sign() * _LEAN * to.ulp
        if scale == 1 and not lean:
            return to.round(x)
        rounded = to.round(x * scale)
        rounded *= (1 + lean) / scale
        return rounded

    def perhaps_rounded(self, x: Array, to: Format, saturates: bool = False) -> Array:
        """What a function `saturates` at, such as exp(0) or tanh(9), is on every kernel's grid."""
        rounded = self.rounded(x, to)
        if saturates:
            reach = _SATURATED if x.ndim else 1.0  # A plain number has one rounding, and no other.
            near = self.recall(lambda: abs(x - to.round(x)) < reach * to.ulp * abs(x))
            rounded = rounded if self.rounds_really else self.xp.where(near, x, rounded)
        if not self.errs:
            self.facts.optional_roundings.add(self._task)
        elif self._rounds_at is not None:
            return rounded if self._task in self._rounds_at else x
        if not self.rounds_really or self.number == ROUNDS_EVERYWHERE:
            return rounded
        return rounded if self.number != _ROUNDS_NOWHERE and self._random.random() < _USUALLY else x

    def parted(self, x: Array, to: Format) -> Array:
        """With a rounding's error that is alike only where the true values are equal."""
        xp, true = self.xp, self.recall(lambda: x)
        if (self.number or 0) < FIRST_FEW or self._rounds_at is not None:
            return x
        random, size = Random(f"{self.number} {self._task}"), abs(true)
        errors = sawtooth(_places(true) * (1 + random.random()) + random.random())
        is_between = abs(true - to.round(true)) > _SATURATED * to.ulp * size
        return xp.where(is_between, x + errors * (_USUAL_GAP * to.ulp * size), x)

    def flushed(self, x: Array, held_in: Format) -> Array:
        xp, tiny = self.xp, held_in.tiny
        if self.profile.keeps_subnormals(held_in):
            return x
        any_small = self.recall(lambda: bool(xp.any((abs(x) < 2 * tiny) & (x != 0))))
        flushes = any_small and (self.number == 0 or (not self.rounds_really and self.sign() > 0))
        return xp.where(abs(x) < tiny, 0.0, x) if flushes else x

    def approximated(self, x: Array, allowance: Radius, argument: Array) -> Array:
        """With an error of about `allowance`: partly each value's own, and partly systematic."""
        xp = self.xp
        if isinstance(allowance, float) and not allowance:
            return x
        if x.dtype != xp.float64:
            self.facts.undefined |= self.recall(lambda: bool(xp.any(allowance != 0)))
            return x
        places = self.recall(lambda: _places(x))
        # An approximation may be off by a constant, by a factor, or oddly in its argument.
        shapes = self.recall(lambda: (1.0, xp.sign(x), xp.sign(xp.array(argument))))
        if self.number is None or self._rounds_at:
            return x
        systematic = shapes[self.number % len(shapes)] * (_SYSTEMATIC * self.sign())
        return x + allowance * (self._scattered(places) + systematic)

    def within_bound(self, bound: Callable[..., Ball], value: Array, *operands: Array) -> Array:
        """`value`, with the error that its `bound` rule allows on exact operands."""
        allowance = self.recall(lambda: bound(self.rules, *map(Ball, operands)).radius)
        return self.approximated(value, allowance, operands[0])

    def doubt(self, x: Array) -> Array:
        """How far from its true value `x` may be, for the purpose of a decision."""
        true = self.recall(lambda: x)
        return self.xp.where(self.xp.isfinite(true), CLOSE * abs(x - true), 0.0)

    def towards_a_tie(self, x: Array, gap: Radius) -> Array:
        """Moved so that rounding it to a grid of `gap` goes the other way if that is close."""
        step = self.xp.minimum(self.doubt(x), gap / 2)
        return x + self.xp.where(self.coins(step.shape), step, -step)

    def jitter(self, x: Array, spread: Array) -> Array:
        """An error for each element, with at least that standard deviation."""
        gap = FLOAT32.binade(spread) * (2 * math.sqrt(12))
        places = self.recall(lambda: x / gap)
        return gap * self._scattered(places)

    def _scattered(self, places: Array) -> Array:
        """Evenly from -1/2 to 1/2, and alike for equal places."""
        return sawtooth(places * (1 + self._random.random()) + self._random.random())


def _places(x: Array) -> Array:
    """Numbers whose fractional parts are as good as random, and equal where `x` is."""
    finite = namespace(x).where(abs(x) < math.inf, x, 0.0)
    return finite / FLOAT32.gap(finite)
