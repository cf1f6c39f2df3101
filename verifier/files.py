"""Writing users' files without losing them."""

import os
import shutil
import tempfile
from pathlib import Path


def replace_file(path: Path, contents: bytes) -> None:
    """Whatever goes wrong, the file holds either its old contents or the new ones."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".opgauge-", dir=path.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
