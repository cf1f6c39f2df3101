"""How much tighter the derived bounds are than the tolerances that the fixtures declare.

For each float32 case: the median over elements of declared allowance / derived bound.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from opgauge.judge import Judge
from opgauge.selection import Selection
from opgauge.spec.case import Case


def tightness(case: Case) -> float | None:
    ratios = []
    for name, expected in Judge(case.call, case.make_inputs()).expected().items():
        declared = case.declared[name]
        if declared.has_tolerance:
            decided = np.isfinite(expected.bound)
            relative = (declared.rel_tolerance or 0) * np.abs(expected.value[decided])
            ratios.append(((declared.tolerance or 0) + relative) / expected.bound[decided])
    return float(np.median(np.concatenate(ratios))) if any(map(len, ratios)) else None


def main() -> None:
    by_op = defaultdict(list)
    for case in Selection([Path(path) for path in sys.argv[1:]]).load().cases:
        if isinstance(case, Case) and case.call.dtype == "float32" and (ratio := tightness(case)):
            by_op[case.call.op.name].append(ratio)
    by_op["all"] = [ratio for ratios in by_op.values() for ratio in ratios]
    for name, ratios in by_op.items():
        print(f"{name:<28}{len(ratios):>3} cases {np.median(ratios):>7.1f}x")


if __name__ == "__main__":
    main()
