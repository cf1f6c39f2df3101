"""Delete each barrier of the bundled kernels, one at a time, and see the sanitizer find the race.

    python benchmarks/barriers.py [OP]...

Shaders are chosen as in bundled_routes.py. A barrier is deleted from each shader that has it, and
the shader's cases run until one shows a race. It exits with 1 if none does, unless `excuse` shows
the barrier to be redundant in that shader.
"""

import argparse
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import replace

from bundled_routes import candidates, chosen
from traced import BARRIERS, Trial, barriers_in

from opgauge.backends.wgsl.kernels import online_softmax, tiles
from opgauge.backends.wgsl.kernels.expressions import EXPRESSIONS
from opgauge.backends.wgsl.kernels.ops import PLANNERS
from opgauge.reference.ops.registry import find
from opgauge.spec.generators import Random

OUTCOMES = ("found", "dead code", "first use", "missed")
MOST_TRIES = 8
DEEP = {
    "ai.onnx.MatMul": ["K=37,40"],
    "ai.onnx.Gemm": ["K=37,40"],
    "ai.onnx.Conv": ["C=19,20"],
    "com.microsoft.MatMulNBits": ["K=150,160"],
    "ai.onnx.Attention": ["D=18,20"],
    "com.microsoft.GroupQueryAttention": ["D=18,20,32"],
}
"""A short sum takes its loop only once, or leaves most lanes with zeros, and so has no race."""


def has_terms(trial: Trial) -> bool:
    return bool(next(iter(trial.case.call.inputs.values())).size)


def with_unequal_data(trial: Trial) -> Trial:
    """Among equal values a maximum stores what is already there, and such a race is only a note."""
    first = {next(iter(trial.case.call.inputs)): Random("normal", 0, 1.0, 0.0)}
    return replace(trial, case=replace(trial.case, sources=trial.case.sources | first))


def excuse(source: str, line: int, place: str, outcome: str) -> str | None:
    if not place.startswith("team.wgsl"):
        return None
    # Which of its barriers a team meets depends on the shader and the subgroup size alone.
    if outcome == "not reached":
        return "dead code"
    # This one waits for the readers of an earlier sum, and before the first there are none.
    own = re.findall(r"fn (team_\w+)", "\n".join(source.split("\n")[:line]))[-1]
    first, *later = re.findall(r"(?<!fn )(team_\w+)\(", source)
    is_first = own == first and own not in later
    return "first use" if is_first and "The previous sum" in source.split("\n")[line] else None


def outcome_of(trials: list[Trial], source: str, line: int, place: str) -> str:
    for trial in [*trials[:MOST_TRIES], with_unequal_data(trials[0])]:
        if (outcome := trial.without_barrier(source, line)) == "found":
            return outcome
        if why := excuse(source, line, place, outcome):
            return why
    print(f"missed {place} in the shader of {trials[0]}", flush=True)
    return "missed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=[op for op in PLANNERS if op not in EXPRESSIONS])
    tiles._MOST_SPLITS = online_softmax._MOST_CHUNKS = 2  # Or a workgroup's loop may turn once.
    counts, met, done = defaultdict(Counter), set[Hashable](), set()
    for op in map(find, parser.parse_args().ops):
        trials = [each for each in candidates(op, DEEP.get(op.id, ())) if has_terms(each)]
        users = defaultdict(list)
        for trial in trials:
            for source in {step.source for step in trial.plan.passes}:
                users[source].append(trial)
        for step in (step for trial in chosen(trials, met, False) for step in trial.plan.passes):
            if step.source not in done and barriers_in(step):
                done.add(step.source)
                for line, place in barriers_in(step):
                    counts[place][outcome_of(users[step.source], step.source, line, place)] += 1
    total = sum(counts.values(), Counter())
    print(f"| Barrier | {' | '.join(OUTCOMES)} |\n|---|{'---|' * len(OUTCOMES)}")
    for place, row in {**{each: counts[each] for each in BARRIERS}, "all": total}.items():
        print(f"| {place} | {' | '.join(str(row[each]) for each in OUTCOMES)} |")
    found = sum(bool(counts[place]["found"]) for place in BARRIERS)
    print(f"\n{found} of the templates' {len(BARRIERS)} barriers found, in {len(done)} shaders")
    print(f"{time.process_time():.0f} s of CPU time")
    sys.exit(bool(total["missed"]))


if __name__ == "__main__":
    main()
