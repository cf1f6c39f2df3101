"""Finding fixture files under folders."""

import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from opgauge.spec.errors import InvalidInput


def files(paths: Sequence[Path], name: str = "test.json") -> list[Path]:
    """The files given, and those called `name` under the folders given, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        try:
            under = list(_search(path, name)) if path.is_dir() else [path]
            for each in under:
                found.setdefault(each.resolve() if each.exists() else each, each)
        except OSError as error:
            raise InvalidInput(f"{error.filename}: {error.strerror}") from None
        if not under:
            raise InvalidInput(f"{path}: there is no {name} under this folder")
    return list(found.values())


def _search(top: Path, name: str) -> Iterator[Path]:
    """Follows links. What cannot be read may have held cases, so it is an error."""
    seen, pending = set(top.resolve().parents), [top]
    while pending:
        path = pending.pop()
        try:
            is_folder = stat.S_ISDIR(path.stat().st_mode)
        except OSError as error:
            if not path.is_symlink():
                raise
            if path.name.startswith("."):  # Editors mark an open file with a link to nowhere.
                continue
            raise InvalidInput(f"{path}: a link to {path.readlink()}: {error.strerror}") from None
        if is_folder and (real := path.resolve()) not in seen:
            seen.add(real)
            pending += sorted(path.iterdir(), reverse=True)
        elif not is_folder and path.name == name:
            yield path
