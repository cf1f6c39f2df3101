"""Writes docs/detection.md: which planted bugs are caught in each dtype, and why some are not.

If ops are named, it prints the page for those alone, and writes nothing.
"""

import argparse
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opgauge.cases import patterns
from opgauge.cases.case import Case, Declared
from opgauge.cases.factors import Factors, T
from opgauge.cases.selection import Selection
from opgauge.cases.sketch import Sketch
from opgauge.judge.judge import Rules
from opgauge.judge.verdict import verdict
from opgauge.planted.bugs import BUGS
from opgauge.planted.catalogue import Planted, runs
from opgauge.planted.scores import Survival, Trial, by_dtype, score
from opgauge.planted.simulation import Outputs
from opgauge.planted.survey import bugs_for, controls_for
from opgauge.reference.ops.op import Op
from opgauge.reference.ops.registry import find, is_bundled, short_name
from opgauge.run.plugins import load_plugins
from opgauge.spec.dtypes import USUAL_FLOATS
from opgauge.spec.formats import FORMATS, Array

Rule = Callable[[Outputs], bool]
ROOT = Path(__file__).parents[1]
SAMPLE_STEP, LARGEST_SAMPLED = 10, 1 << 17
TORCH_RTOL = {"float32": 1.3e-6, "float16": 1e-3, "bfloat16": 1.6e-2}
NORMAL, SAMPLE = "normal", "sample"
OPS = [
    "Attention", "GroupQueryAttention", "Conv", "Gemm", "MatMulNBits", "ggml.MulMat", "BiasAdd",
    "BiasGelu", "BiasSplitGelu", "CausalAttention", "CrossEntropy", "FastGelu", "GatedAdd",
    "GatedRMSNorm", "Gelu", "com.microsoft.Gelu", "GemmaRMSNorm", "GroupNormalization",
    "GroupedQueryAttention", "InstanceNormalization", "LayerNormalization", "LogSoftmax", "MatMul",
    "MeanVarianceNormalization", "QuickGelu", "RMSNormalization", "ReduceMean", "ReduceSum",
    "RotaryEmbedding", "Sigmoid", "SimplifiedLayerNormalization", "SkipLayerNormalization",
    "SkipSimplifiedLayerNormalization", "Softmax", "SwiGLU", "SwiGLUBackward", "Tanh", "Where",
]  # fmt: skip
"""Every op would take hours. The slowest come first, so that no process is left to end alone."""

PAGE = """\
# What opgauge catches

<!-- Written by benchmarks/detection.py. Edit that, and run it. -->

How do we know that a pass means something? We write wrong kernels on purpose, and count how many \
fail. A **planted bug** is a wrong kernel, simulated in float32 from an op's own formula. A \
**control** is a right kernel that computes in an unusual way, and must pass.

We wrote both ourselves, alongside the bounds and the cases. So the counts are no estimate of how \
many real bugs opgauge would find. For some real ones, see [Faults in other projects](faults.md).

This page scores {bundled} of the bundled ops, and the {examples} in [examples](../examples): {ops}.

Of the {bugs} bugs, {fitting} act on something that one of these ops has, such as a variance or a \
mask, and are planted in each that has it. A bug is scored in each dtype alone, on the default \
suite's cases of that dtype. Fixtures' own tolerances are left out. `opgauge audit --op NAME` \
lists the bugs of any op, and `python benchmarks/detection.py NAME` scores them.

{totals}

## Survivors

A survivor is a planted bug that passes every case of a dtype. Many cannot matter in that dtype: \
rounding a float16 input to float16 changes nothing. Those that need a larger case are gaps in the \
default suite. A second table explains the reasons.

{survivors}

| Reason | Meaning |
|---|---|
| changes no output | On every case, the outputs equal a right kernel's bit for bit |
| its largest error is N% of the bound | Outputs change, and stay within what a right kernel may \
give. In half precision, rounding the output alone can take nearly all of the bound |
| needs a larger case | The bug starts at a size that no case of that dtype reaches |
| no case has what it acts on | It could not be planted in any case of that dtype |

## Other rules

Would a fixed tolerance do as well? Here the same kernels are judged by five rules, which the last \
table defines. A bug is caught if a rule rejects it on any case. A control that a rule rejects on \
any case is a false alarm. These ops have {planted} bugs and {controls} controls.

On one standard-normal input with 8 rows and a width of 4,096, where many bugs change nothing:

{normal}

If a rule rejects an op's right kernels, it proves nothing by rejecting the wrong ones too. So \
take only the ops and dtypes in which torch.testing rejects no control. It catches {fair} bugs \
there. {only_torch}

On one in {step} of the default suite's cases of up to {largest} KiB:

{sample}

A false alarm of opgauge's is a fault in it. {alarms}

| Rule | Accepts |
|---|---|
| opgauge | the [derived bound](bounds.md) and the [noise test](noise.md), by default |
| declared tolerances | the case's own, or else the fixtures' commonest for that op and dtype, or \
else `atol` 5e-4 and `rtol` 2e-3 |
| torch.testing | `atol` 1e-5, with `rtol` 1.3e-6 for float32, 1e-3 for float16 and 1.6e-2 for \
bfloat16 |
| ONNX | `atol` 1e-7 and `rtol` 1e-3 |
| ggml | a squared error of up to 1e-7 of the squared output, summed over the tensor |

Each is given the same float64 reference, rounded to the output's dtype. By default `verify` also \
applies a fixture's declared tolerance, and says when a kernel fails that alone.

## What a pass does not prove

- **Freedom from races.** A missing barrier can give the right answer a million times. [The \
sanitizer](sanitizer.md) finds races in WGSL, in the cases that it runs. For any other kernel, \
small cases run twice, which catches only the blatant ones.
- **Other devices.** Compilers differ in what they fuse and flush, and subgroups differ in size.
- **Other inputs.** The suite samples shapes and values. `opgauge fuzz` samples more, and `--suite \
huge` has larger tensors.
- **Other dtypes.** A pass in one says nothing of the code for another.
- **Views that the kernel was not given.** A backend that takes no [views](cases.md#views) gets \
contiguous inputs, and outputs are always contiguous.
- **NaN, infinity and float32 overflow**, unless you run `--suite extreme`. The default suite has \
only the minus infinity of masks.
- **Bugs [smaller than a right kernel's errors](noise.md#where-it-stops).** Each pass states the \
relative error that it would have rejected.
"""


def is_given(declared: Declared) -> bool:
    return declared.has_tolerance and not declared.regenerated


def commonest_tolerance(cases: Iterable[Case]) -> Declared:
    counts = Counter(
        Declared(declared.tolerance, declared.rel_tolerance)
        for case in cases
        for declared in case.declared.values()
        if is_given(declared) and not case.call.is_empty
    )
    fallback = Declared(5e-4, 2e-3)  # The commonest in float16 over all ops.
    return counts.most_common(1)[0][0] if counts else fallback


def rules_for(case: Case, trial: Trial, usual: Declared) -> dict[str, Rule]:
    declared = {
        name: own if (own := case.declared.get(name)) and is_given(own) else usual
        for name in case.call.outputs
    }
    by_tolerance = replace(trial.judge, declared=declared, rules=Rules(tolerance="declared"))
    wanted = {
        name: each.value.astype(case.call.outputs[name].dtype).astype(np.float64)
        for name, each in trial.judge.expected().items()
    }

    def unless(close: Callable[[Array, Array, str], bool]) -> Rule:
        return lambda outputs: (
            not all(close(y.astype(float), wanted[n], y.dtype.name) for n, y in outputs.items())
        )

    def like_torch(got: Array, want: Array, dtype: str) -> bool:
        return np.allclose(got, want, TORCH_RTOL.get(dtype, 0), 1e-5 * (dtype in FORMATS), True)

    def like_ggml(got: Array, want: Array, dtype: str) -> bool:
        differs = (got != want) & ~(np.isnan(got) & np.isnan(want))
        error = np.square(got[differs] - want[differs]).sum()
        return bool(error <= 1e-7 * np.square(want[np.isfinite(want)]).sum())

    return {
        "opgauge": trial.rejects,
        "declared tolerances": lambda outputs: verdict(by_tolerance.judge(outputs))[0] == "fail",
        "torch.testing": unless(like_torch),
        "ONNX": unless(lambda got, want, _: np.allclose(got, want, 1e-3, 1e-7, True)),
        "ggml": unless(like_ggml),
    }


def rejected(op: Op, cases: Iterable[Case], usual: Declared) -> dict[str, set[Planted]]:
    """For each rule, the bugs and controls that it rejects on any of the cases."""
    found: dict[str, set[Planted]] = defaultdict(set)
    for case in cases:
        trial = Trial(replace(case, declared={}))
        rules, verdicts = rules_for(case, trial, usual), {}
        settled = set.intersection(*(found[name] for name in rules))
        kernels = [each for each in bugs_for(op) + controls_for(op) if each not in settled]
        right = b"".join(y.tobytes() for y in trial.right.outputs.values())
        for kernel, outputs in runs(kernels, trial.right):
            bits = b"".join(y.tobytes() for y in outputs.values())
            if kernel.kind and bits == right:  # To reject that is a false alarm, and no catch.
                continue
            for name in (name for name in rules if kernel not in found[name]):
                if (name, bits) not in verdicts:
                    verdicts[name, bits] = rules[name](outputs)
                if verdicts[name, bits]:
                    found[name].add(kernel)
    return found


class Kernel(NamedTuple):
    """A `Planted` without its code, which cannot pass between processes."""

    name: str
    kind: str


class Measured(NamedTuple):
    """One op in one dtype."""

    caught: int
    survivors: dict[str, Survival]
    rejections: dict[tuple[str, str], set[Kernel]]
    """By inputs and rule."""


@lru_cache(1)
def suite_of(op: Op) -> dict[str, list[Case]]:
    return by_dtype(case for case in Selection(op=op.id).load().cases if isinstance(case, Case))


def measure(name: str, dtype: str) -> Measured:
    start, op, normal = time.process_time(), find(name), patterns.normal()
    cases, rejections = suite_of(op)[dtype], {}
    found = score(bugs_for(op), [replace(case, declared={}) for case in cases])
    if dtype in USUAL_FLOATS:
        roles = dict.fromkeys(("scale", "bias", "gate"), normal)
        small = [c for c in cases if c.call.nbytes <= LARGEST_SAMPLED and not c.call.is_empty]
        one = Sketch(op, dtype, (8,), 4096, data=normal, roles=roles).case()
        for inputs, some in {NORMAL: [one], SAMPLE: small[::SAMPLE_STEP]}.items():
            for rule, kernels in rejected(op, some, commonest_tolerance(cases)).items():
                rejections[inputs, rule] = {Kernel(each.name, each.kind) for each in kernels}
    print(f"{name} in {dtype}: {time.process_time() - start:.0f} s of CPU", flush=True)
    survivors = {bug.name: seen for bug, seen in found.survivors.items()}
    return Measured(len(found.caught), survivors, rejections)


@dataclass
class Findings:
    scores: dict[tuple[str, str], Measured] = field(default_factory=dict)
    """By op and dtype."""
    rejections: dict[tuple[str, str, str], set[tuple[str, Kernel]]] = field(
        default_factory=lambda: defaultdict(set)
    )
    """By inputs, dtype and rule."""

    def add(self, op: str, dtype: str, measured: Measured) -> None:
        self.scores[op, dtype] = measured
        for (inputs, rule), kernels in measured.rejections.items():
            self.rejections[inputs, dtype, rule] |= {(op, each) for each in kernels}

    def totals(self) -> str:
        rows = []
        for dtype in dict.fromkeys([*USUAL_FLOATS, *(dtype for _, dtype in self.scores)]):
            own = [each for (_, its), each in self.scores.items() if its == dtype]
            caught = sum(each.caught for each in own)
            seen = [seen for each in own for seen in each.survivors.values()]
            inside = sum(each.changed for each in seen)
            idle = sum(each.planted and not each.changed for each in seen)
            rest = len(seen) - inside - idle
            rows.append([dtype, f"{caught:,} of {caught + len(seen):,}", idle, inside, rest])
        heads = ["Dtype", "Caught", "Change no output", "Stay within the bound", "Never reached"]
        return table(heads, rows)

    def survivors(self) -> str:
        """One row for the ops in which a bug survives in the same dtypes, for the same reason."""
        rows = []
        for bug in BUGS:
            dtypes, shares = defaultdict(list), defaultdict(list)
            for (op, dtype), each in self.scores.items():
                if seen := each.survivors.get(bug.name):
                    reason = re.sub(r"\d+%", "{}", seen.reason)
                    dtypes[reason, op].append(dtype)
                    shares[reason, op].append(seen.closest)
            groups = defaultdict(list)
            for (reason, op), own in dtypes.items():
                groups[reason, ", ".join(sorted(own, reverse=True))].append(op)
            for (reason, own), ops in groups.items():
                found = [share for op in ops for share in shares[reason, op]]
                span = " to ".join(dict.fromkeys(f"{x:.0%}" for x in (min(found), max(found))))
                rows.append([bug.name, own, self._listed(ops), reason.format(span)])
        return table(["Bug", "Dtypes", "Ops", "Reason"], rows)

    def _listed(self, ops: list[str]) -> str:
        others = [op for op in dict.fromkeys(op for op, _ in self.scores) if op not in ops]
        if len(others) >= len(ops):
            return ", ".join(ops)
        return "all" + f" but {', '.join(others)}" * bool(others)

    def comparison(self, inputs: str) -> str:
        def cell(dtype: str, rule: str) -> str:
            kernels = self.rejections[inputs, dtype, rule]
            caught = sum(1 for _, kernel in kernels if kernel.kind)
            return f"{caught} caught, {len(kernels) - caught} false alarms"

        rules = dict.fromkeys(rule for *_, rule in self.rejections)
        rows = [[rule, *(cell(dtype, rule) for dtype in USUAL_FLOATS)] for rule in rules]
        return table(["Rule", *USUAL_FLOATS], rows)

    def alarms(self) -> str:
        own = {
            f"{kernel.name}, in {dtype} {op}"
            for (_, dtype, rule), kernels in self.rejections.items()
            for op, kernel in kernels
            if rule == "opgauge" and not kernel.kind
        }
        return f"They are: {'; '.join(sorted(own))}." if own else "These cases show none."

    def fairly_caught(self, dtype: str) -> set[tuple[str, Kernel]]:
        """By torch.testing on the normal input, in the ops of which it rejects no control."""
        theirs = self.rejections[NORMAL, dtype, "torch.testing"]
        unfair = {op for op, kernel in theirs if not kernel.kind}
        return {(op, kernel) for op, kernel in theirs if op not in unfair}

    def only_torch(self) -> str:
        missed = defaultdict(list)
        for dtype in USUAL_FLOATS:
            for op, bug in self.fairly_caught(dtype) - self.rejections[NORMAL, dtype, "opgauge"]:
                missed[bug.name, dtype].append(op)
        listed = (f"{bug}, in {t} {', '.join(sorted(ops))}" for (bug, t), ops in missed.items())
        return f"opgauge catches all of them{' except ' * bool(missed)}{'; '.join(sorted(listed))}."


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (heads, ["---"] * len(heads), *rows)
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def prepare() -> None:
    np.seterr(all="ignore")
    examples = sorted((ROOT / "examples").glob("*.py"))
    load_plugins(path for path in examples if "@define" in path.read_text("utf-8"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*")
    parser.add_argument("--jobs", type=int, default=1, help="each takes an op in one dtype")
    options = parser.parse_args()
    prepare()
    found, ops = Findings(), [find(name) for name in options.ops or OPS]
    tasks = [(short_name(op), dtype) for op in ops for dtype in Factors(op).levels[T]]
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), prepare) as pool:
        futures = {task: pool.submit(measure, *task) for task in tasks}
        for task in sorted(tasks):
            found.add(*task, futures[task].result())
    page = PAGE.format(
        ops=", ".join(sorted(map(short_name, ops))),
        bugs=len(BUGS),
        fitting=len({bug for op in ops for bug in bugs_for(op)}),
        bundled=sum(map(is_bundled, ops)),
        examples=sum(not is_bundled(op) for op in ops),
        totals=found.totals(),
        survivors=found.survivors(),
        planted=f"{sum(len(bugs_for(op)) for op in ops):,}",
        controls=sum(len(controls_for(op)) for op in ops),
        normal=found.comparison(NORMAL),
        fair=", ".join(f"{len(found.fairly_caught(dtype))} {dtype}" for dtype in USUAL_FLOATS),
        only_torch=found.only_torch(),
        alarms=found.alarms(),
        step=SAMPLE_STEP,
        largest=LARGEST_SAMPLED >> 10,
        sample=found.comparison(SAMPLE),
    )
    if not options.ops:
        (ROOT / "docs/detection.md").write_text(page, encoding="utf-8")
    print(page)


if __name__ == "__main__":
    main()
