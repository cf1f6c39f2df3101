"""Writes docs/detection.md: which rules catch the planted bugs, and which reject the controls."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from opgauge.cases import patterns
from opgauge.cases.case import Case, Declared
from opgauge.cases.selection import Selection
from opgauge.cases.sketch import Sketch
from opgauge.judge.judge import Judge, Rules
from opgauge.planted.audit import rejects
from opgauge.planted.bugs import bugs_for
from opgauge.planted.controls import controls_for
from opgauge.reference.ops.op import Op
from opgauge.reference.ops.registry import every_op
from opgauge.spec.formats import Array

Outputs = dict[str, Array]
Rule = Callable[[Outputs], bool]
LARGEST_FOR_CONTROLS = 1 << 24
LARGEST = 1 << 28

PAGE = """\
# What opgauge catches

<!-- Written by benchmarks/detection.py. Edit that, and run it. -->

The bugs and the correct controls below are our own: float32 simulations, written alongside \
the bounds. They show how the rules differ, and are no estimate of how many real bugs \
each would find. `opgauge audit` lists them.

A bug is caught if a rule rejects it on any case. A control is a false alarm if a rule rejects it \
on any case. There are {bugs} bugs and {controls} controls over {ops} ops. Many bugs change \
nothing on standard-normal data, so no rule can catch them there.

{table}

The default suite here leaves out the one case above 256 MiB, and runs the controls on cases up \
to 16 MiB. On the float32 standard-normal input, torch.testing catches {only_torch} bugs that \
opgauge misses.

| Rule | Accepts |
|---|---|
| opgauge | the derived bound and the [bias check](bounds.md#bias), under `portable` |
| declared tolerances | the case's own, or else the fixtures' commonest for that op and dtype |
| torch.testing | `atol` 1e-5, with `rtol` 1.3e-6 for float32 and 1e-3 for float16 |
| ONNX | `atol` 1e-7 and `rtol` 1e-3 |
| ggml | a squared error of up to 1e-7 of the squared output, summed over the tensor |

Each is given the same float64 reference, rounded to the output's dtype. By default `verify` also \
applies a fixture's declared tolerance, and says when a kernel fails that alone.

## What a pass does not prove

- **Freedom from races.** A missing barrier can give the right answer a million times, above all \
on a software adapter. Small cases run twice, which catches only the blatant ones.
- **Other devices.** Compilers differ in what they fuse and flush, and subgroups differ in size.
- **Other inputs.** The suite samples shapes and values. `opgauge fuzz` samples more.
- **Views.** Kernels are given contiguous tensors, so their handling of strides and offsets is \
not tested.
- **NaN, infinity and float32 overflow**, unless you run `--suite extreme`.
- **Bugs below the bound.** On one row of 32,768 or more, dividing by n - 1 is within the error \
of a correct serial sum.
"""


def is_given(declared: Declared) -> bool:
    return declared.has_tolerance and not declared.regenerated


def rules_for(case: Case, usual: Declared) -> dict[str, Rule]:
    judge = Judge(case.call, case.make_inputs())
    declared = {
        name: own if (own := case.declared.get(name)) and is_given(own) else usual
        for name in case.call.outputs
    }
    by_tolerance = replace(judge, declared=declared, rules=Rules(tolerance="declared"))
    wanted = {
        name: each.value.astype(case.call.outputs[name].dtype).astype(np.float64)
        for name, each in judge.expected().items()
    }

    def unless(close: Callable[[Array, Array], bool]) -> Rule:
        return lambda outputs: not all(close(outputs[name], wanted[name]) for name in outputs)

    def like_torch(got: Array, want: Array) -> bool:
        return np.allclose(got, want, 1e-3 if got.dtype == "float16" else 1.3e-6, 1e-5, True)

    def like_ggml(got: Array, want: Array) -> bool:
        differs = (got != want) & ~(np.isnan(got) & np.isnan(want))
        error = np.square(got[differs] - want[differs]).sum()
        return bool(error <= 1e-7 * np.square(want[np.isfinite(want)]).sum())

    return {
        "opgauge": lambda outputs: rejects(judge, outputs),
        "declared tolerances": lambda outputs: rejects(by_tolerance, outputs),
        "torch.testing": unless(like_torch),
        "ONNX": unless(lambda got, want: np.allclose(got, want, 1e-3, 1e-7, True)),
        "ggml": unless(like_ggml),
    }


def commonest_tolerance(cases: list[Case], dtype: str) -> Declared:
    counts = Counter(
        Declared(declared.tolerance, declared.rel_tolerance)
        for case in cases
        for declared in case.declared.values()
        if is_given(declared) and not case.call.is_empty and case.call.dtype == dtype
    )
    fallback = Declared(5e-4, 2e-3)  # The commonest in float16 over all ops.
    return counts.most_common(1)[0][0] if counts else fallback


def rejected(op: Op, cases: Iterable[Case], fixtures: list[Case]) -> dict[str, set]:
    found: dict[str, set] = defaultdict(set)
    for case in sorted(cases, key=lambda case: case.call.nbytes):
        if case.call.is_empty or case.call.nbytes > LARGEST:
            continue
        rules, inputs = (
            rules_for(case, commonest_tolerance(fixtures, case.call.dtype)),
            case.make_inputs(),
        )
        controls = controls_for(op) if case.call.nbytes <= LARGEST_FOR_CONTROLS else []
        for kernel in bugs_for(op) + controls:
            if waiting := [name for name in rules if (op.name, kernel) not in found[name]]:
                outputs = kernel.run(case.call, inputs)
                for name in waiting:
                    found[name] |= {(op.name, kernel)} if rules[name](outputs) else set()
    return found


def main() -> None:
    np.seterr(all="ignore")
    normal = patterns.normal()
    roles = dict.fromkeys(("scale", "bias", "gate"), normal)
    columns: dict[str, dict[str, set]] = defaultdict(lambda: defaultdict(set))
    for op in every_op():
        suite = [case for case in Selection(op=op.id).load().cases if isinstance(case, Case)]
        inputs = {
            f"Standard-normal 8x4096 {dtype}": [
                Sketch(op, dtype, (8,), 4096, data=normal, roles=roles).case()
            ]
            for dtype in ("float32", "float16")
        }
        for title, cases in (inputs | {"The default suite": suite}).items():
            for rule, kernels in rejected(op, cases, suite).items():
                columns[title][rule] |= kernels

    def cell(kernels: set) -> str:
        caught = sum(1 for _, kernel in kernels if kernel.kind)
        return f"{caught} caught, {len(kernels) - caught} false alarms"

    first = next(iter(columns.values()))
    rows = [["Rule", *columns], ["---"] * (len(columns) + 1)]
    rows += [[rule, *(cell(column[rule]) for column in columns.values())] for rule in first]
    page = PAGE.format(
        table="\n".join(f"| {' | '.join(row)} |" for row in rows),
        ops=len(every_op()),
        bugs=sum(len(bugs_for(op)) for op in every_op()),
        controls=sum(len(controls_for(op)) for op in every_op()),
        only_torch=sum(1 for _, kernel in first["torch.testing"] - first["opgauge"] if kernel.kind),
    )
    (Path(__file__).parents[1] / "docs/detection.md").write_text(page, encoding="utf-8")
    print(page)


if __name__ == "__main__":
    main()
