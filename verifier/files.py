"""Writing users' files without losing them."""

import os
import shutil
import tempfile
from pathlib import Path


def replace_file(path: Path, contents: bytes, only_if: bytes | None = None) -> None:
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
        if only_if is not None and not (path.exists() and path.read_bytes() == only_if):
            raise OSError(0, "it was saved or removed in the meantime")
        draft.replace(path)


def save_beside(path: Path, contents: bytes) -> Path:
    """Save as `path`, or under the next free number if a file with other contents is there."""
    free, number = path, 1
    while os.path.lexists(free) and not (free.is_file() and free.read_bytes() == contents):
        number += 1
        free = path.with_stem(f"{path.stem}-{number}")
    replace_file(free, contents)
    return free
