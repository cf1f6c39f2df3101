"""Generating each bundled op's cases once for all tests, and no further than they are asked for."""

from copy import copy
from functools import wraps
from itertools import tee

from opgauge.cases import suites
from opgauge.cases.steering import Steering
from opgauge.reference.ops.registry import is_bundled


def remember_suites(patch):
    for name in ("_steered", "covering", "large", "routes"):
        patch.setattr(suites.Suites, name, _resumed(getattr(suites.Suites, name)))
    patch.setattr(suites, "can_decide", _sifted_once(suites.can_decide))


def _resumed(generate):
    starts = {}

    @wraps(generate)
    def cases(self, *args):
        if not is_bundled(self.op) or self.steering != Steering():
            yield from generate(self, *args)
            return
        if (key := (self.op, *args)) not in starts:
            [starts[key]] = tee(generate(self, *args), 1)
        try:
            yield from copy(starts[key])
        except (Exception, KeyboardInterrupt):
            del starts[key]  # Its generator has ended, and would pass for a shorter suite.
            raise

    return cases


def _sifted_once(can_decide):
    answers = {}

    def remembered(point, wholly=True):
        if not is_bundled(point.factors.op):
            return can_decide(point, wholly)
        if (key := (point.factors.op, point.seed, wholly, *point.values.items())) not in answers:
            answers[key] = can_decide(point, wholly)
        return answers[key]

    return remembered
