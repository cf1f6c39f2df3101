"""The C preprocessor over WGSL's tokens, keeping track of where each line came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from os.path import isfile
from pathlib import Path
from typing import Any

from opgauge.backends.inspection import ShaderFile
from opgauge.backends.interface import CompileError
from opgauge.backends.wgsl.launch.booleans import with_booleans
from opgauge.backends.wgsl.launch.conditions import holds
from opgauge.backends.wgsl.launch.lexemes import Lexeme, Line, Place, lines_of, spelling
from opgauge.backends.wgsl.launch.macros import Macro, Macros
from opgauge.backends.wgsl.syntax.tokens import scan
from opgauge.spec.model import read_text

_DEEPEST_INCLUDE = 64
_MOST_INCLUDES = 1000
_OPENING = ("if", "ifdef", "ifndef")
_CONTINUING = ("elif", "elifdef", "elifndef", "else", "endif")


@dataclass(frozen=True)
class Source:
    text: str
    origins: tuple[str, ...]
    """The `file:line` of each line. The last is in the shader's own file."""
    files: tuple[ShaderFile, ...] = ()
    """The shader's own, and then those that it includes."""


def preprocess(path: Path, defines: Mapping[str, Any], include: tuple[Path, ...]) -> Source:
    """A false value leaves its name undefined, so that `#if` and `#ifdef` agree."""
    given = tuple(
        (name, value if isinstance(value, bool) else str(value))
        for name, value in defines.items()
        if value is not None
    )
    if isinstance(outcome := _outcome(path, given, include), str):
        raise CompileError(outcome)
    return outcome


@lru_cache(maxsize=1024)
def _outcome(
    path: Path, given: tuple[tuple[str, str | bool], ...], include: tuple[Path, ...]
) -> Source | str:
    """An error's message is cached too, so that only one case pays for reaching a limit."""
    preprocessor, text = _Preprocessor(include), read_text(path)
    try:
        for name, value in given:
            if value is not False:
                preprocessor.give(name, value)
        preprocessor.read(text, (path,))
    except CompileError as error:
        return str(error)
    code = with_booleans(preprocessor.code, {name for name, value in given if value is False})
    end = Place(str(path), text.count("\n") + 1)
    return Source(*_written(code, end), tuple(preprocessor.files.values()))


@dataclass
class _Conditional:
    opening: Lexeme
    is_settled: bool
    """No later branch may be taken."""
    is_taken: bool = False
    has_else: bool = False


class _Preprocessor:
    def __init__(self, folders: tuple[Path, ...]) -> None:
        self.code: list[Lexeme] = []
        self.files: dict[Path, ShaderFile] = {}
        self._folders, self._macros, self._includes = folders, Macros(), 0
        self._given: set[str] = set()
        self._read_once: set[Path] = set()

    def give(self, head: str, value: str | bool) -> None:
        lines = lines_of(f"{head} {'1' if value is True else value}", f"defines.{head}")
        lexemes = tuple(each for line in lines for each in line)
        if not lexemes or lexemes[0].type != "name":
            raise CompileError(f"defines: {head!r} is not a macro's name")
        name, rest = lexemes[0], lexemes[1:]
        if value is True:
            rest = (*rest[:-1], rest[-1]._replace(type="true"))
        self._macros.defined[name.text] = Macro.read(name, rest)
        self._given.add(name.text)

    def read(self, text: str, chain: tuple[Path, ...]) -> None:
        """`chain` is this text's file, and then those that include it."""
        self.files[chain[0]] = ShaderFile(str(chain[0]), text)
        conditionals: list[_Conditional] = []
        # Held back until the macros may change, since one's arguments can span lines.
        unexpanded: list[Lexeme] = []
        for line in lines_of(text, str(chain[0])):
            is_taken = not conditionals or conditionals[-1].is_taken
            if line[0].text != "#":
                unexpanded += line if is_taken else ()
            elif len(line) == 1:
                continue
            elif line[1].text in _OPENING:
                conditionals.append(_Conditional(line[1], is_settled=not is_taken))
                self._branch(conditionals, line[1], line[2:])
            elif line[1].text in _CONTINUING:
                self._branch(conditionals, line[1], line[2:])
            elif is_taken:
                self.code += self._macros.expand(unexpanded)
                unexpanded = []
                self._obey(line[1], line[2:], chain)
        for each in conditionals:
            raise each.opening.error(f"this #{each.opening.text} has no #endif")
        self.code += self._macros.expand(unexpanded)

    def _branch(self, conditionals: list[_Conditional], directive: Lexeme, rest: Line) -> None:
        if not conditionals:
            raise directive.error(f"this #{directive.text} has no #if")
        current = conditionals[-1]
        if directive.text == "endif":
            conditionals.pop()
        elif current.has_else:
            raise directive.error(f"this #{directive.text} follows an #else")
        else:
            current.has_else = directive.text == "else"
            current.is_taken = not current.is_settled and self._holds(directive, rest)
            current.is_settled |= current.is_taken

    def _holds(self, directive: Lexeme, rest: Line) -> bool:
        if directive.text.endswith("def"):
            is_defined = _name(directive, rest).text in self._macros.defined
            return is_defined != directive.text.endswith("ndef")
        if directive.text == "else":
            return True
        return holds(directive, self._macros.expand(rest, in_condition=True))

    def _obey(self, directive: Lexeme, rest: Line, chain: tuple[Path, ...]) -> None:
        match directive.text:
            case "define" | "undef" if _name(directive, rest).text in self._given:
                pass  # A shader's own definition of one of the host's macros is only a default.
            case "define":
                self._macros.defined[rest[0].text] = Macro.read(rest[0], rest[1:])
            case "undef":
                self._macros.defined.pop(rest[0].text, None)
            case "include":
                self._include(directive, rest, chain)
            case "pragma" if spelling(rest) == "once":
                self._read_once.add(chain[0].resolve())
            case "pragma" | "warning":
                pass
            case "error":
                raise directive.error(f"#error {spelling(rest)}")
            case _:
                raise directive.error(f"unknown directive #{directive.text}")

    def _include(self, directive: Lexeme, rest: Line, chain: tuple[Path, ...]) -> None:
        if len(chain) > _DEEPEST_INCLUDE:
            limit = f"#include may be nested {_DEEPEST_INCLUDE} deep at most"
            raise directive.error(f"{limit}; does a file include itself?")
        self._includes += 1
        if self._includes > _MOST_INCLUDES:
            raise directive.error(f"a shader may have {_MOST_INCLUDES:,} includes at most")
        quoted = spelling(self._macros.expand(rest) if rest and rest[0].type == "name" else rest)
        if quoted[:1] + quoted[-1:] not in ('""', "<>"):
            raise directive.error('#include needs a "file" or a <file>')
        nearby = [each.parent for each in chain if quoted[0] == '"']
        folders = dict.fromkeys([*nearby, *self._folders])
        path = next(filter(isfile, (folder / quoted[1:-1] for folder in folders)), None)
        if not path:
            searched = ", ".join(map(str, folders)) or "no folder, since `include` lists none"
            raise directive.error(f"the included file {quoted} was not found; looked in {searched}")
        if path.resolve() not in self._read_once:
            self._macros.charge(len(text := read_text(path)), directive, str(path))
            self.read(text, (path, *chain))


def _name(directive: Lexeme, rest: Line) -> Lexeme:
    if not rest or rest[0].type != "name":
        raise directive.error(f"#{directive.text} needs a macro's name")
    return rest[0]


def _written(code: list[Lexeme], end: Place) -> tuple[str, tuple[str, ...]]:
    """A line holds the tokens of one place. It keeps its number, unless text was added above it."""
    pieces: list[str] = []
    places: list[Place] = []
    last = ""
    for _, text, gap, place in [*code, Lexeme("space", "", 0, end)]:
        if not places or place != places[-1]:
            added = [*(Place(place.file, n) for n in range(len(places) + 1, place.line)), place]
            pieces.append("\n" * (len(added) - (not places)))
            places += added
        elif not gap and _would_join(last, text):
            gap = 1
        pieces.append(" " * gap + text)
        last = text
    return "".join(pieces), tuple(map(str, places))


@lru_cache(maxsize=4096)
def _would_join(left: str, right: str) -> bool:
    """As `-` and `-1.0` would. `OP=` and `N.0` are left to join, having no other meaning."""
    if (right == "=" and left != ">") or left[0].isdigit():
        return False
    return (left == "/" and right.startswith("*")) or next(scan(left + right)).text != left
