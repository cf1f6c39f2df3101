"""Loading users' own ops, from installed packages and from files."""

import runpy
import traceback
from collections.abc import Iterable
from pathlib import Path

from opgauge.reference.ops.registry import discover
from opgauge.reports.text import described
from opgauge.spec.errors import InvalidInput

LOADED: list[Path] = []
"""For replay commands."""


def load_plugins(paths: Iterable[Path] = ()) -> None:
    try:
        discover()
    except (Exception, SystemExit) as error:
        raise InvalidInput(f"an installed op cannot be loaded: {described(error)}") from None
    for path in paths:
        try:
            runpy.run_path(str(path))
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            line = next((f":{each.lineno}" for each in frames if each.filename == str(path)), "")
            raise InvalidInput(f"{path}{line}: {type(error).__name__}: {error}") from None
        LOADED.append(path)
