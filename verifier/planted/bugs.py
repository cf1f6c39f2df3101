"""Realistic wrong kernels."""

from dataclasses import replace

from opgauge.planted import wrong_places, wrong_values

BUGS = [
    replace(bug, kind=kind)
    for kind, bugs in (wrong_values.BY_KIND | wrong_places.BY_KIND).items()
    for bug in bugs
]
