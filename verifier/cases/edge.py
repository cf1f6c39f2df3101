"""The edge suites: deterministic cases aimed at the ways in which kernels go wrong."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import TypeAlias

import numpy as np

from opgauge.cases import patterns
from opgauge.cases.case import Case, Declared
from opgauge.cases.recipe import Recipe, reduction_attribute
from opgauge.judge.judge import Judge
from opgauge.reference.ops.op import Op, graph_of
from opgauge.spec.attributes import Axes, Axis, Choice, FirstAxis, Float, Int
from opgauge.spec.errors import InvalidInput, Unsupported
from opgauge.spec.formats import FORMATS
from opgauge.spec.shapes import BroadcastsTo, Dims, ceil_div

Named: TypeAlias = Iterator[tuple[str, Recipe]]

_POWERS = [2**k for k in range(1, 13)]
_WIDTHS = {
    # Either side of every vector, subgroup and workgroup size, in scalars and in vec4s.
    "float32": sorted(
        {power + step for power in _POWERS for step in (-1, 0, 1)}
        | {4 * (power + 1) for power in _POWERS}
        | {6, 130, 768, 1022}
    ),
    "float16": [1, 2, 3, 4, 6, 17, 64, 129, 260, 1026, 4096],
    "bfloat16": [3, 260, 4096],
}
_TOO_LARGE_TO_SIFT = 1 << 20
"""The few cases above this size have the same kind of values as smaller ones."""
_SUFFIXES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}


def edge_cases(op: Op) -> Iterator[Case]:
    """Candidates, which `is_telling` should sift."""
    for dtype in op.dtypes:
        base = Recipe(op, dtype)
        families = [_widths, _values, _attributes]
        families += [_shapes, _axes, _operands, _grids] if dtype == "float32" else [_narrow_type]
        for family in [_widths, _bfloat16] if dtype == "bfloat16" else families:
            for name, recipe in family(base):
                yield from _case("edge", name, recipe)


def extreme_cases(op: Op) -> Iterator[Case]:
    """What WGSL makes no promise about: non-finite inputs, and float32 overflow."""
    for dtype in ("float32", "float16"):
        for label, value in {"nan": np.nan, "inf": np.inf, "minus_inf": -np.inf}.items():
            for place, column in {"first": 0, "fifth": 4, "last": -1}.items():
                recipe = Recipe(op, dtype, width=33, data=patterns.spike(column, value))
                yield from _case("extreme", f"{label}_{place}", recipe, Declared(allow_nan=True))
    if "epsilon" in Recipe(op).call().attrs:
        # The squares leave float32's range, so there is no bound, yet the results are ordinary.
        for scale in (1e-30, 1e20, 1e30):
            recipe = Recipe(op, data=patterns.normal(scale))
            yield from _case("extreme", f"scale_{scale:.0e}", recipe, Declared(1e-4, 1e-4))
    if _has_role(op, "gate"):
        recipe = Recipe(op, roles={"gate": patterns.spike(-1, 1e30)})
        yield from _case("extreme", "gate_1e+30", recipe)


def is_telling(case: Case) -> bool:
    """Whether the case can be decided, and rejects an all-zero output unless that is right."""
    if case.call.is_empty or case.call.nbytes > _TOO_LARGE_TO_SIFT:
        return True
    outputs = Judge(case.call, case.make_inputs()).sample()
    main = next(iter(outputs.values()))
    decided = all(
        np.isfinite(each.bound).all() and each.undecided is None for each in outputs.values()
    )
    # WGSL does not say what an output that overflows becomes.
    limit = FORMATS[next(iter(case.call.outputs.values())).dtype].max
    decided = decided and bool(np.all(np.abs(main.value) + main.bound <= limit))
    return decided and bool(np.any(np.abs(main.value) > main.bound) or not main.value.any())


def _case(
    suite: str, name: str, recipe: Recipe, declared: Declared | None = None
) -> Iterator[Case]:
    name = f"{suite}_{name}_{_SUFFIXES[recipe.dtype]}"
    with suppress(InvalidInput, Unsupported):  # The op forbids it.
        case = replace(recipe, seed=zlib.crc32(name.encode())).case(name, declared)
        yield replace(case, suite=suite)


def _reduces(base: Recipe) -> bool:
    return graph_of(base.call()).reduction > 2


def _has_role(op: Op, role: str) -> bool:
    return any(tensor.role == role for tensor in op.inputs)


def _widths(base: Recipe) -> Named:
    for width in _WIDTHS[base.dtype]:
        yield f"width_{width}", replace(base, width=width, leading=(5 if width < 1000 else 3,))


def _values(base: Recipe) -> Named:
    yield "standard_normal", replace(base, width=1024, leading=(4,), data=patterns.normal())
    for width in (33, 260):
        for place, column in (("first", 0), ("last", -1)):
            spiked = patterns.spike(column, 200)
            yield f"spike_{place}_of_{width}", replace(base, width=width, data=spiked)
    yield "zero_rows", replace(base, data=patterns.constant(0))
    yield "constant_rows", replace(base, width=256, data=patterns.constant(0.1, -3, 7))
    yield "offset_100", replace(base, width=64, data=patterns.normal(offset=100))
    smallest = 1e-9 if base.dtype == "float32" else 1e-3
    yield "small_rows", replace(base, leading=(9,), data=patterns.magnitudes(smallest, 0.1))
    yield "all_negative", replace(base, data=patterns.normal(offset=-200))
    if base.dtype == "float32":
        yield "large_rows", replace(base, data=patterns.magnitudes(1e3, 1e9))
        yield "offset_1000", replace(base, width=1024, data=patterns.normal(offset=1000))
        yield "trend", replace(base, width=1024, data=patterns.trend)
        yield "offset_10000", replace(base, width=17, data=patterns.normal(offset=1e4))
        yield "ramp_from_40000", replace(base, width=4, data=patterns.ramp(40000, 1))
        yield "ramp_from_100", replace(base, width=16, data=patterns.ramp(100, 0.001))
    if _has_role(base.op, "gate"):
        for pattern in (patterns.tails, patterns.sweep, patterns.towards_zero):
            roles = {"gate": pattern, "bias": patterns.normal(0.001)}
            yield f"gate_{pattern.__name__}", replace(base, width=260, roles=roles)


def _narrow_type(base: Recipe) -> Named:
    for height in (256, 800, 8000, 60000):
        yield f"outlier_{height}", replace(base, width=64, data=patterns.spike(7, height))
    yield "ones", replace(base, width=4096, data=patterns.constant(1))
    yield "sum_overflows", replace(base, width=4, data=patterns.ramp(40000, 64))
    yield "partial_sums_overflow", replace(base, width=64, data=patterns.halves(32000))
    ties = {"scale": patterns.constant(1.5), "bias": patterns.constant(0.5)}
    yield "rounding_ties", replace(base, width=64, data=patterns.odd_integers, roles=ties)
    yield "all_outputs", replace(base, width=64, left_out=frozenset())
    if _reduces(base):
        yield "count_overflows", replace(base, leading=(1,), width=65540)


def _bfloat16(base: Recipe) -> Named:
    yield "offset_100", replace(base, width=64, data=patterns.normal(8, offset=100))
    yield "large_rows", replace(base, data=patterns.magnitudes(1e3, 1e9))


def _attributes(base: Recipe) -> Named:
    for attr in base.op.attrs:
        if isinstance(attr, Choice):
            for choice in attr.values[1:]:
                yield f"{attr.name}_{choice}", replace(base, attrs={attr.name: choice})
        elif isinstance(attr, Int) and attr.default is not None:
            for count in (2, 6, 24):
                yield (
                    f"{attr.name}_{count}",
                    replace(base, leading=(2, 3), attrs={attr.name: count}),
                )
        elif isinstance(attr, Float) and attr.name == "epsilon":
            for epsilon in (0, 1e-12, 1e-6, 0.1) if base.dtype == "float32" else (1e-6,):
                # Rows at its scale, whether it is added inside the root or outside.
                data = patterns.magnitudes(epsilon or 1e-6, 3 * (epsilon or 1e-6) ** 0.5)
                recipe = replace(base, leading=(7,), attrs={attr.name: epsilon}, data=data)
                yield f"epsilon_{epsilon:g}", recipe
        elif isinstance(attr, Float):
            for factor in (-0.75, 2.5):
                attrs = {attr.name: factor * (attr.default or 1)}
                yield f"{attr.name}_times_{factor:g}", replace(base, attrs=attrs)


def _shapes(base: Recipe) -> Named:
    for leading in [(), (1,), (2,), (0,), (2, 3), (63,), (257,), (2, 1, 3, 1, 2, 1, 2)]:
        label = "x".join(map(str, leading)) or "none"
        yield f"rows_{label}", replace(base, leading=leading, width=12)
    first = base.op.inputs[0].shape
    if base.op.example:
        yield "broadcast_batch", replace(base, leading=(2, 3, 5), groups=2)
        yield "wide_output", replace(base, leading=(67,), width=24, groups=5)
    if isinstance(first, Dims) and first.terms and first.pattern.endswith("..."):
        yield "many_channels", replace(base, leading=(1,), width=3, groups=257)
    if isinstance(first, Dims) and any(len(t.names) > 1 for t in first.terms):
        for groups, width in ((2, 4), (3, 5), (5, 6), (32, 128)):
            yield f"{groups}_groups_of_{width}", replace(base, groups=groups, width=width)


def _axes(base: Recipe) -> Named:
    attr = reduction_attribute(base.op)
    base = replace(base, leading=(2, 3, 5), width=4, left_out=frozenset())
    if isinstance(attr, FirstAxis | Axis):
        for axis in range(-4, 4):
            yield f"{attr.name}_{axis}", replace(base, attrs={attr.name: axis})
    elif isinstance(attr, Axes):
        subsets = [axes for size in range(5) for axes in combinations(range(4), size)]
        for axes in [*subsets, (-1, -3), (3, 0)]:
            label = "_".join(map(str, axes)) or "empty"
            yield f"{attr.name}_{label}", replace(base, attrs={attr.name: list(axes)})
        yield "wide_kept_axis", replace(base, leading=(3,), width=1028, attrs={attr.name: [0]})
        yield "noop", replace(base, attrs={attr.name: [], "noop_with_empty_axes": 1})
        yield "long_first_axis", replace(base, leading=(1025,), width=5, attrs={attr.name: [0]})


def _operands(base: Recipe) -> Named:
    optional = base.op.optional
    for size in range(len(optional) + 1 if optional else 0):
        for left_out in combinations(optional, size):
            name = f"without_{'_'.join(left_out)}" if left_out else "with_every_tensor"
            yield name, replace(base, left_out=frozenset(left_out))
    forms = ["", "1", "D", "SD", "S1", "1SD", "B1D", "BS1", "B11", "BSD"]
    for tensor in base.op.inputs:
        if isinstance(tensor.shape, BroadcastsTo):
            for number, form in enumerate(forms):
                broadcast = {tensor.name: tuple(axis != "1" for axis in form)}
                recipe = replace(
                    base, leading=(2, 3), width=(5, 8)[number % 2], broadcast=broadcast
                )
                yield f"{tensor.name}_shaped_{form or 'scalar'}", recipe


def _grids(base: Recipe) -> Named:
    for rows, width in ((65535, 3), (65537, 4), (70001, 5)):
        yield f"rows_{rows}", replace(base, leading=(rows,), width=width)
    if not _reduces(base):
        # Past 65,535 workgroups of 64 elements, and of 256.
        for elements, width in ((4194303, 3), (16777020, 12)):
            [one_row] = replace(base, leading=(1,), width=width).call().outputs.values()
            rows = ceil_div(elements, one_row.size)
            yield f"elements_{elements}", replace(base, leading=(rows,), width=width)
