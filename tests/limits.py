"""Running a command short of descriptors, disk or memory."""

import pytest


def limited(name, amount):
    """A `preexec_fn` that sets RLIMIT_<name>. Skips the test where there are no such limits."""
    resource = pytest.importorskip("resource")
    return lambda: resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (amount, amount))
