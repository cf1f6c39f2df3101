"""The C preprocessor over WGSL, keeping track of where each line came from."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from io import StringIO
from pathlib import Path
from typing import Any

from pcpp import Preprocessor

from opgauge.backends.interface import CompileError
from opgauge.backends.wgsl.directives import without_comments
from opgauge.spec.model import read_text


@dataclass(frozen=True)
class Source:
    text: str
    origins: tuple[str, ...]


class _Preprocessor(Preprocessor):  # type: ignore[misc]
    def on_error(self, file: str, line: int, msg: str) -> None:
        raise CompileError(f"{file}:{line}: {msg}")

    def on_file_open(self, is_system_include: bool, includepath: str) -> StringIO:
        if not Path(includepath).is_file():
            raise FileNotFoundError(includepath)
        return StringIO(without_comments(read_text(Path(includepath))))

    def on_directive_unknown(self, directive: Any, toks: Any, *context: Any) -> bool:
        if directive.value not in ("pragma", "warning"):
            text = "".join(token.value for token in toks)
            self.on_error(directive.source, directive.lineno, f"#{directive.value} {text}")
        return True


def preprocess(path: Path, defines: Mapping[str, Any], include: tuple[Path, ...]) -> Source:
    """A false value leaves its name undefined, so that `#if` and `#ifdef` agree."""
    macros = tuple(
        f"{name} {1 if value is True else value}"
        for name, value in defines.items()
        if value is not False and value is not None
    )
    return _preprocess(path, macros, include)


@cache
def _preprocess(path: Path, macros: tuple[str, ...], include: tuple[Path, ...]) -> Source:
    text = without_comments(read_text(path))
    if not macros and not re.search(r"^\s*#", text, re.M):
        return Source(text, tuple(f"{path}:{n}" for n in range(1, text.count("\n") + 2)))
    preprocessor = _Preprocessor()
    for folder in include:
        preprocessor.add_path(str(folder))
    for macro in macros:
        preprocessor.define(macro)
    preprocessor.parse(text, os.path.relpath(path))
    pieces, origins = [], [""]
    while token := preprocessor.token():
        pieces.append(token.value)
        if token.value.strip() and not origins[-1]:
            origins[-1] = f"{token.source}:{token.lineno}"
        origins += [""] * token.value.count("\n")
    return Source("".join(pieces), tuple(origin or f"{path}:1" for origin in origins))
