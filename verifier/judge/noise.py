"""The noise test: whether an output's errors are like those of correct kernels.

Each limit is fixed by the members alone and never falls as more of them are run. So a larger
error cannot pass where a smaller one fails, and an output that passes on a few members would pass
on them all. docs/noise.md gives the reasoning.
"""

import math
from typing import Literal, NamedTuple

from opgauge.judge.decided import SHORTEST_ROW, as_rows, typical
from opgauge.reference.numerics.profiles import Profile
from opgauge.spec.arrays import namespace
from opgauge.spec.formats import Array, Format

MEMBERS = 16
BESIDE_NATIVE = 2
"""A kernel may err this many times as much as the function that it is judged against."""
_NATIVE_LIMIT = 3
"""The largest errors of that function are taken to be this many times its usual ones."""
ELEMENT_LIMIT = 14
"""In standard deviations. Among millions that are estimated from 16 members, some are far low."""
_STORING = 1 / 4
"""In ULPs: the standard deviation that storing a result gives it."""
_ROUNDING = (1 / 2 / _STORING) ** 2
"""The square of a correct rounding's error is at most this many times that variance."""
LEAST_GAIN = 1 / 256
"""In ULPs of the output. A smaller one is not looked into."""


class _Limit(NamedTuple):
    """On a measure that is taken of each member too."""

    largest: float
    """So many times the members' largest,"""
    deviations: float
    """plus so many of their standard deviations, which are large if a few roundings decide it,"""
    floor: float
    """and at least so many times what is known without them."""


_GAIN, _ROW_GAIN, _NOISE = _Limit(2, 6, 7), _Limit(2.5, 11, 10), _Limit(2.5, 14, 2.5)


class Finding(NamedTuple):
    """One measure of the errors, in the row or column where it is worst."""

    test: Literal["bias", "noise"]
    where: str
    error: float
    allowed: float
    elements: int
    """In all the rows or columns that fail."""

    @property
    def excess(self) -> float:
        return abs(self.error) / self.allowed if self.error else 0.0

    def __str__(self) -> str:
        if self.test == "bias":
            size = f"too {'large' if self.error > 0 else 'small'} by {abs(self.error):.2g}"
            return f"{self.where} is {size} of its size, and rounding explains {self.allowed:.2g}"
        return f"{self.where} has {self.excess:.3g} times the error that rounding explains"


class _Measures(NamedTuple):
    """Of one set of errors, with each divided by the size of its element and its row."""

    gains: Array
    """For each row, their product with the answer."""
    squares: tuple[Array, Array, Array]
    """The sum of their squares: in all, for each row and for each column."""


class Spread:
    """How the members' results for one output lie around `centre`, which has no errors."""

    def __init__(self, centre: Array, format: Format, profile: Profile) -> None:
        self._xp = xp = namespace(centre)
        self.centre, self.known, self.stored = centre, xp.isfinite(centre), format.round(centre)
        self.format = format
        counts = self.known & (abs(centre) > format.vanishing)
        value = as_rows(centre if xp.all(counts) else xp.where(counts, centre, 0.0))
        usual = typical(value)
        self._weights = 1 / xp.sqrt(value * value + xp.square(usual))
        if not xp.all(usual > 0):
            self._weights = xp.where(usual > 0, self._weights, 0.0)
        self._signal = value * self._weights
        self._strength = xp.vecdot(self._signal, self._signal)
        self._least = _variance_of_storing(value, format, profile)
        self._squares = xp.zeros_like(value)
        self._members: list[_Measures] = []
        self._of_storing = self._measured(self.stored)

    @property
    def share(self) -> float:
        """Of the members, that have been run."""
        return len(self._members) / MEMBERS

    def add(self, output: Array) -> None:
        error = output - self.centre
        if not self._xp.largest_size(error) < math.inf:
            self.known = self.known & self._xp.isfinite(error)
            error = self._xp.where(self.known, error, 0.0)
        error = as_rows(error)
        self._members.append(self._measures(error))
        error *= error
        self._squares += error

    def allowance(self) -> Array:
        """For each element. It is infinite where some member has no finite result."""
        xp = self._xp
        limit = xp.reshape(ELEMENT_LIMIT * xp.sqrt(self._variance(1.0)), self.centre.shape)
        return limit if xp.all(self.known) else xp.where(self.known, limit, math.inf)

    def allowance_beside(self, native: Array) -> Array:
        """For a kernel that errs as the user's own reference does. An overflow excuses nothing."""
        xp, error = self._xp, as_rows(abs(native - self.centre))
        error = xp.where(error < math.inf, error, 0.0)
        by_row = typical(error * self._weights)
        usual = xp.maximum(by_row, xp.sqrt(xp.mean(by_row * by_row)))
        like = xp.where(self._weights > 0, _NATIVE_LIMIT * usual / self._weights, 0.0)
        return xp.reshape(BESIDE_NATIVE * xp.maximum(error, like), self.centre.shape)

    def findings(self, got: Array, counted: Array) -> list[Finding]:
        """Of the errors of the `counted` elements taken together."""
        xp, own = self._xp, self._measured(got, counted)
        (rows, columns), (by_row, in_all) = self._signal.shape, self._gain_limits()
        gain = xp.sum(own.gains) / xp.sum(self._strength)
        found = [
            _worst("bias", "the output", gain, in_all, rows * columns),
            _worst("bias", "a row", own.gains / self._strength, by_row, columns),
        ]
        least = _sums(self._least * self._weights * self._weights)
        groups = {"the output": rows * columns, "a row": columns, "a column": rows}
        for number, (where, elements) in enumerate(groups.items()):
            if elements >= SHORTEST_ROW:
                members = xp.sqrt(xp.stack([each.squares[number] for each in self._members]))
                limit = self._limit(_NOISE, members, xp.sqrt(least[number]))
                found.append(_worst("noise", where, xp.sqrt(own.squares[number]), limit, elements))
        return found

    def resolution(self) -> float:
        """About the least relative error that all the members would reject by its gain."""
        by_row, in_all = self._gain_limits(estimate=True)
        usable = self._xp.sort(by_row[by_row < math.inf])
        if not usable.shape[0]:
            return math.inf
        return min(float(in_all), float(usable[usable.shape[0] // 2]))

    def gain(self, output: Array) -> float:
        """By what share of its size the output is larger than the correctly rounded answer."""
        gains = self._measured(output).gains - self._of_storing.gains
        return float(self._xp.sum(gains) / self._xp.sum(self._strength))

    def gain_limit(self) -> float:
        return float(self._gain_limits()[1])

    def scatter(self, output: Array, most: float = math.inf) -> float:
        """Its relative error, beyond what storing the answer would give.

        No element counts for more than `most`.
        """
        xp, error = self._xp, as_rows(abs(output - self.centre)) * self._weights
        error = xp.where(as_rows(self.known) & (error < math.inf), xp.minimum(error, most), 0.0)
        beyond = xp.maximum(xp.sum(error * error) - self._of_storing.squares[0], 0.0)
        return float(xp.sqrt(beyond / xp.sum(self._strength)))

    def _variance(self, share: float) -> Array:
        return self._xp.maximum(self._squares / (MEMBERS * share), self._least)

    def _measured(self, output: Array, counted: Array | None = None) -> _Measures:
        xp, error = self._xp, output - self.centre
        usable = xp.isfinite(error) & (self.known if counted is None else counted)
        return self._measures(as_rows(error if xp.all(usable) else xp.where(usable, error, 0.0)))

    def _measures(self, error: Array) -> _Measures:
        scaled = error * self._weights
        gains = self._xp.vecdot(scaled, self._signal)
        scaled *= scaled
        return _Measures(gains, _sums(scaled))

    def _gain_limits(self, estimate: bool = False) -> tuple[Array, Array]:
        """For each row and for the whole. Neither is less than unrelated errors would give, and
        both leave room for the correctly rounded answer, however its ties fall.
        """
        xp, gains = self._xp, self._xp.stack([each.gains for each in self._members])
        variance, stored = self._variance(self.share if estimate else 1.0), self._of_storing.gains
        unrelated = xp.vecdot(variance, xp.square(self._signal * self._weights))
        by_row = self._limit(_ROW_GAIN, abs(gains), xp.sqrt(unrelated), estimate)
        in_all = self._limit(
            _GAIN, abs(xp.sum(gains, axis=1)), xp.sqrt(xp.sum(unrelated)), estimate
        )
        return (
            (by_row + abs(stored)) / self._strength,
            (in_all + abs(xp.sum(stored))) / xp.sum(self._strength),
        )

    def _limit(self, limit: _Limit, members: Array, known: Array, estimate: bool = False) -> Array:
        xp, found = self._xp, limit.largest * self._xp.max(members, axis=0)
        if self.share == 1:  # The odd members make different roundings, and so differ anyway.
            found = found + limit.deviations * xp.std(members[::2], axis=0)
        elif estimate:
            found = found + limit.deviations * xp.std(members, axis=0)
        return xp.maximum(found, limit.floor * known)


def _sums(matrix: Array) -> tuple[Array, Array, Array]:
    """In all, for each row and for each column."""
    xp = namespace(matrix)
    rows = xp.sum(matrix, axis=1)
    return xp.sum(rows), rows, xp.sum(matrix, axis=0)


def _variance_of_storing(value: Array, format: Format, profile: Profile) -> Array:
    underflow = format.tiny * (format.ulp if profile.keeps_subnormals(format) else 1)
    variance = value * value
    variance *= (_STORING * format.ulp) ** 2
    return namespace(value).maximum(variance, (underflow / 2) ** 2)


def beside_rounded(
    got: Array, centre: Array, format: Format, profile: Profile, most: float
) -> tuple[Array, Array] | None:
    """Where `got` is not `centre` correctly rounded, if at `most` so many, too few for a finding.

    It holds them to the floors of the limits, so it needs no members. It also gives those of them
    that are outside the least allowance of an element. Both are flat indices.
    """
    xp, got, value = namespace(got), as_rows(got), as_rows(centre)
    rounded = format.snap(value, xp.round)
    [different] = xp.nonzero(xp.reshape(got != rounded, (-1,)))
    if not 0 < different.shape[0] <= most:
        return None if different.shape[0] else (different, different)
    (rows, columns), usual = value.shape, xp.square(typical(value)) + format.vanishing**2
    signal = value * value
    signal /= signal + usual
    strength, by_row, by_column = _sums(signal)
    row, column = different // columns, different % columns
    own, given = value[row, column], got[row, column]
    weights = 1 / (own * own + usual[row, 0])
    changes = (given - rounded[row, column]) * own * weights
    gains = xp.scatter(xp.zeros_like(by_row), row, changes, "add")
    # Unrelated errors give at least this gain over the root of their number.
    storing = _STORING * format.ulp
    in_all = min(_GAIN.floor * storing / math.sqrt(rows * columns), LEAST_GAIN * format.ulp)
    if not abs(xp.sum(gains)) <= in_all * strength:
        return None
    if not xp.all(abs(gains) <= by_row * (_ROW_GAIN.floor * storing / math.sqrt(columns))):
        return None
    squares, least = xp.square(given - own), _variance_of_storing(own, format, profile)
    # All that they err beyond a correct rounding must fit in any one of their rows and columns.
    room = xp.minimum(by_row[row], by_column[column]) if rows >= SHORTEST_ROW else by_row[row]
    beyond = xp.where(squares > _ROUNDING * least, (squares - _ROUNDING * least) / room, 0.0)
    if not xp.vecdot(beyond, weights) <= (_NOISE.floor**2 - _ROUNDING) * storing**2:
        return None
    return different, different[squares > ELEMENT_LIMIT**2 * least]


def _worst(
    test: Literal["bias", "noise"], where: str, errors: Array, limits: Array, elements: int
) -> Finding:
    """A row whose answer is all zeros has neither, and so NaN."""
    xp = namespace(errors)
    errors, limits = (xp.reshape(xp.array(each), (-1,)) for each in (errors, limits))
    excess = xp.where(limits > 0, abs(errors) / limits, 0.0)
    worst, failing = int(xp.argmax(excess)), int(xp.count_nonzero(excess > 1))
    error = float(errors[worst]) if excess[worst] > 0 else 0.0
    return Finding(test, where, error, float(limits[worst]), failing * elements)
