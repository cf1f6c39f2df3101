"""Loading users' own ops from files."""

import runpy
import traceback
from pathlib import Path

from opgauge.spec.errors import InvalidInput

LOADED: list[Path] = []
"""For replay commands."""


def load_plugin(path: Path) -> None:
    try:
        runpy.run_path(str(path))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f":{frame.lineno}" for frame in frames if frame.filename == str(path)), "")
        raise InvalidInput(f"{path}{line}: {type(error).__name__}: {error}") from None
    LOADED.append(path)
