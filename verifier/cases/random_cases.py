"""Random recipes for any op."""

import math
from collections.abc import Callable
from random import Random
from typing import Any

from opgauge.cases import patterns
from opgauge.cases.patterns import Pattern
from opgauge.cases.recipe import Recipe
from opgauge.reference.ops.op import Op
from opgauge.spec.attributes import Attribute, Axes, Axis, Choice, FirstAxis, Int
from opgauge.spec.dtypes import USUAL_FLOATS
from opgauge.spec.shapes import BroadcastsTo

_MOST_ELEMENTS = 1 << 15


def random_recipe(op: Op, random: Random) -> Recipe:
    dtype, width = random.choices(USUAL_FLOATS, [5, 4, 1])[0], _extent(random, 13)
    leading: list[int] = []
    for _ in range(random.choice([0, 1, 1, 1, 2, 2, 3, 5])):
        room = _MOST_ELEMENTS // (width * math.prod(leading))
        leading.append(max(1, min(room, _extent(random, random.choice([2, 3, 9])))))
    if random.random() < 0.003:
        leading, width = [65536 + random.randrange(5000)], random.randint(1, 4)
    rank = len(leading) + 1
    gate = random.choice([patterns.normal(2), patterns.tails, patterns.sweep, _data(random, dtype)])
    return Recipe(
        op,
        dtype,
        tuple(leading),
        width,
        groups=random.choice([1, 1, 2, 3]),
        attrs={attr.name: _value(attr, rank, random) for attr in op.attrs if random.random() < 0.6},
        broadcast={
            tensor.name: tuple(random.random() < 0.6 for _ in range(random.randint(0, rank)))
            for tensor in op.inputs
            if isinstance(tensor.shape, BroadcastsTo) and random.random() < 0.3
        },
        left_out=frozenset(name for name in op.optional if random.random() < 0.5),
        data=_data(random, dtype),
        roles={"gate": gate, "scale": random.choice([patterns.factors, patterns.normal()])},
        seed=random.getrandbits(32),
    )


def _extent(random: Random, bits: int) -> int:
    """Often near a power of two, or four times such a number."""
    power = 1 << random.randrange(bits)
    near = max(1, power + random.choice([-1, 0, 1]))
    return random.choice([near, 4 * max(1, near // 4), random.randint(1, 2 * power)])


def _value(attr: Attribute, rank: int, random: Random) -> Any:
    if isinstance(attr, Choice):
        return attr.values[random.randrange(len(attr.values))]
    if isinstance(attr, FirstAxis | Axis):
        return random.randrange(-rank, rank)
    if isinstance(attr, Axes):
        chosen = random.sample(range(rank), random.randint(1, rank))
        return [axis - rank * random.randrange(2) for axis in chosen]
    if isinstance(attr, Int):
        return random.choice([1, 2, 4, 6])
    if attr.minimum == 0:
        return random.choice([0, 1e-12, 1e-6, 1e-5, 0.1])
    return random.uniform(-3, 3)


def _data(random: Random, dtype: str) -> Pattern:
    decades = 9 if dtype == "float32" else 3
    scale = 10 ** random.uniform(-decades, decades)
    choices: list[Callable[[], Pattern]] = [
        patterns.normal,
        lambda: patterns.unlike_rows,
        lambda: patterns.trend,
        lambda: patterns.odd_integers,
        lambda: patterns.normal(scale),
        lambda: patterns.normal(
            offset=random.choice([-1, 1]) * 10 ** random.uniform(0, decades / 2)
        ),
        lambda: patterns.spike(
            random.choice([0, -1, random.randrange(999)]), 10 ** random.uniform(1, 4)
        ),
        lambda: patterns.magnitudes(1e-3 * scale, scale),
        lambda: patterns.ramp(random.uniform(-100, 100), 10 ** random.uniform(-3, 0)),
        lambda: patterns.constant(0, scale, random.uniform(-5, 5)),
        lambda: patterns.halves(scale),
        lambda: patterns.cyclic(random.randint(2, 9)),
    ]
    return random.choice(choices)()
