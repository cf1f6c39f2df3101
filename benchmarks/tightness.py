"""How much tighter the derived bounds are than the tolerances that the fixtures came with.

For each float32 case: the median over elements of declared allowance / derived bound.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from opgauge.cases.case import Case
from opgauge.cases.selection import Selection
from opgauge.judge.judge import Judge
from opgauge.planted.audit import looseness


def main() -> None:
    by_op = defaultdict(list)
    for case in Selection([Path(path) for path in sys.argv[1:]], suites=["fixtures"]).load().cases:
        if isinstance(case, Case) and case.call.dtype == "float32":
            given = {name: each for name, each in case.declared.items() if not each.regenerated}
            ratio = looseness(Judge(case.call, case.make_inputs(), given))
            if ratio is not None:
                by_op[case.call.op.name].append(ratio)
    by_op["all"] = [ratio for ratios in by_op.values() for ratio in ratios]
    for name, ratios in by_op.items():
        print(f"{name:<28}{len(ratios):>3} cases {np.median(ratios):>7.1f}x")


if __name__ == "__main__":
    main()
