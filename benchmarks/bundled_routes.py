"""Interpret the bundled kernels on each of their routes, at every subgroup size.

    python benchmarks/bundled_routes.py [--every-shader] [OP]...

The candidates are an op's small generated cases, and some that are shaped for certain routes, each
on several made-up devices. One runs if it brings its op a new line, or brings any op a new form of
a line. It exits with 1 on a finding, a failure, or a statement that never ran.
"""

import argparse
import re
import sys
import time
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

from opgauge.backends.wgsl.kernels.ops import PLANNERS
from opgauge.backends.wgsl.kernels.tiled import TILED
from opgauge.cases.case import Case
from opgauge.cases.sketch import Sketch
from opgauge.cases.steering import Steering
from opgauge.cases.suites import Suites
from opgauge.reference.ops.op import Op
from opgauge.reference.ops.registry import find
from opgauge.spec.errors import InvalidInput, Unsupported

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from tiled_cases import ROUTES
from traced import LINES, STATEMENTS, TARGETS, Trial, reached_by

LARGEST = 1 << 16
"""In bytes, of a generated case."""
SHAPES = [
    ((2,), 0, {}),
    ((3,), 1028, {}),
    ((1,), 9001, {}),
    ((1,), 40001, {}),
    ((5,), 201, {"WORKGROUP_SIZE": 24}),
    ((2,), 130, {"WORKGROUP_SIZE": 1, "LANE_WORDS": 3}),
    ((2,), 4100, {"WORKGROUP_SIZE": 16}),
    ((2,), 260, {"WORKGROUP_SIZE": 1024}),
]
"""The leading extents, the width and the tunables."""
COLUMNS = [((300,), 132), ((2100,), 33)]
"""Reduced along the first axis."""


def shaped(op: Op) -> Iterator[Case]:
    """For the routes that no small generated case takes."""
    if op.id in TILED:
        cases = (replace(make(), name=name) for name, (make, *_) in ROUTES.items())
        yield from (case for case in cases if case.op_id == op.id)
        return
    first = {"axis": 0, "axes": [0]}
    across = {attr.name: first[attr.name] for attr in op.attrs if attr.name in first}
    sketches = [(Sketch(op, None, leading, width), tuned) for leading, width, tuned in SHAPES]
    sketches += [(Sketch(op, None, *shape, attrs=across), {}) for shape in COLUMNS if across]
    for sketch, tunables in sketches:
        with suppress(InvalidInput):  # Not every op takes every shape.
            case = sketch.case(f"{sketch.leading} x {sketch.width} {tunables}")
            yield replace(case, call=replace(case.call, tunables=tunables))


def candidates(op: Op, dims: Iterable[str] = ()) -> Iterator[Trial]:
    generated = Suites(op, Steering.parse(["float32", "float16"], dims=dims)).covering()
    small = [case for case in generated if case.call.nbytes <= LARGEST]
    # The larger ones go first, since they have more workgroups and turns of a loop.
    small.sort(key=lambda case: -case.call.nbytes)
    for case, target in product([*shaped(op), *small], TARGETS):
        with suppress(Unsupported):
            if (trial := Trial(case, target)).plan.passes:
                yield trial


def traits_of(trial: Trial) -> set[Hashable]:
    traits: set[Hashable] = set()
    for step in trial.plan.passes:
        lines = list(zip(step.origins, step.source.split("\n"), strict=True))
        for place, text in lines:
            if not place.startswith(("prelude", "tensor")) or "WORKGROUP_SIZE" in text:
                traits.add((place, text))
            traits.add((trial.case.op_id, place))
        traits.add(tuple(re.findall(r"\w+(?:Barrier|Xor)|const (?:LANES|SIDE).*", step.source)))
    return traits


def chosen(trials: Iterable[Trial], met: set[Hashable], every_shader: bool) -> Iterator[Trial]:
    for trial in trials:
        if (shaders := {step.source for step in trial.plan.passes}) <= met:
            continue
        traits = traits_of(trial)
        if every_shader or trial.case.name in ROUTES or not traits <= met:
            met |= shaders | traits
            yield trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=list(PLANNERS))
    parser.add_argument("--every-shader", action="store_true", help="each that a candidate has")
    options = parser.parse_args()
    counts, ops, shaders, reached = Counter[str](), set(), set(), set()
    trials = (trial for op in options.ops for trial in candidates(find(op)))
    for trial in chosen(trials, set(), options.every_shader):
        result = trial.run()
        findings = trial.findings_in(result)
        counts.update([result.status, *(f"{each.weight}: {each.kind}" for each in findings)])
        if result.status != "pass" or findings:
            print(trial, f"{result.status} {result.reason}", *findings, sep="\n    ", flush=True)
        if result.status == "pass":
            ops.add(trial.case.op_id)
            shaders |= {step.source for step in trial.plan.passes}
            reached |= reached_by(result)
    unreached = [] if options.ops != list(PLANNERS) else sorted({*STATEMENTS} - reached)
    for place in unreached:
        print(f"never ran: {place} {LINES[place].strip()}")
    print(f"{len(ops)} ops, {len(shaders):,} distinct shaders, cases: {dict(counts)}")
    print(
        f"{len(reached.intersection(STATEMENTS))} of {len(STATEMENTS)} lines with a statement ran"
    )
    print(f"{time.process_time():.0f} s of CPU time")
    sys.exit(bool(unreached) or not set(counts) <= {"pass", "inapplicable"})


if __name__ == "__main__":
    main()
