"""Run the default suite of each op on some backends, and time it.

    python benchmarks/suites.py [--backend NAME]... [--jobs N] [OP or FOLDER]...

The tests take only a few of the generated cases, so this is also their full sweep. It exits with 1
if a case fails, other than by a fault that tests/known_faults.py knows.
"""

import argparse
import sys
import time
import traceback
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from opgauge.backends.interface import BackendSpec
from opgauge.cases.selection import Selection
from opgauge.reference.ops.registry import every_op, find
from opgauge.run import session

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import known_faults


def sweep(options: argparse.Namespace, op: str) -> tuple[list[str], bool]:
    """The lines to print, and whether all is well."""
    started = time.perf_counter()
    cases = Selection(op=op, text=options.keyword, suites=options.suite or ()).load().cases
    lines = [f"{op}: {len(cases)} cases, listed in {time.perf_counter() - started:.1f} s"]
    cases = [
        case
        for case in cases
        if zlib.crc32(case.name.encode()) % options.share == 0
        and (not hasattr(case, "call") or case.call.nbytes <= options.largest)
    ]
    is_well = True
    for backend in options.backend or ["numpy", "wgpu"]:
        started = time.perf_counter()
        with session.started([BackendSpec(backend)]) as (workers, _):
            results = list(known_faults.run(cases, workers))
        counts = Counter(
            "known fault" if each.expected_failure and each.status != "pass" else each.status
            for each in results
        )
        tally = ", ".join(f"{count} {status}" for status, count in counts.most_common())
        lines.append(f"  {backend}: {tally}, in {time.perf_counter() - started:.1f} s")
        reasons = Counter(each.reason[:120] for each in results if each.status == "inapplicable")
        lines += [f"    {n} inapplicable: {why}" for why, n in reasons.most_common(options.shown)]
        bad = [r for r in results if r.status in ("fail", "error") and not r.expected_failure]
        for each in bad[:: 1 + len(bad) // options.shown]:
            lines.append(f"    {each.status.upper()} {each.case}: {each.reason[:300]}")
        is_well &= not bad
    return lines, is_well


def guarded(options: argparse.Namespace, op: str) -> tuple[list[str], bool]:
    try:
        return sweep(options, op)
    except Exception:
        return [f"{op}: CRASH", traceback.format_exc(-4)], False


def ids_of(name: str) -> list[str]:
    family = [op.id for op in every_op() if f".ops.{name}." in f"{op.formula.__module__}."]
    return family or [find(name).id]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="ops, or modules under reference.ops")
    parser.add_argument("--backend", action="append", help="default: numpy and wgpu")
    parser.add_argument("--suite", action="append")
    parser.add_argument("-k", dest="keyword", help="only cases with this in their names")
    parser.add_argument("--share", type=int, default=1, help="one case in so many")
    parser.add_argument("--largest", type=float, default=float("inf"), help="in bytes")
    parser.add_argument("--shown", type=int, default=5, help="failures and reasons, at most")
    parser.add_argument("--jobs", type=int, default=1)
    options, is_well = parser.parse_args(), True
    ops = [each for name in options.ops for each in ids_of(name)] or [o.id for o in every_op()]
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        for done in as_completed([pool.submit(partial(guarded, options, op)) for op in ops]):
            lines, passed = done.result()
            print(*lines, sep="\n", flush=True)
            is_well &= passed
    sys.exit(not is_well)


if __name__ == "__main__":
    main()
