"""Reading a shader's declarations: its bindings, entry points and types."""

import re
from dataclasses import dataclass

from opgauge.spec.errors import InvalidInput, unknown
from opgauge.spec.expressions import FUNCTIONS, Definitions, evaluate

_ATTRIBUTES = r"((?:@\s*\w+\s*(?:\((?:[^()]|\([^()]*\))*\))?\s*)*)"
_VARIABLE = re.compile(_ATTRIBUTES + r"\bvar\s*<\s*(uniform|storage)([^>]*)>\s*(\w+)\s*:([^;]+);")
_FUNCTION = re.compile(_ATTRIBUTES + r"\bfn\s+(\w+)")
_STRUCT = re.compile(r"\bstruct\s+(\w+)\s*\{([^}]*)\}")
_MEMBER = re.compile(_ATTRIBUTES + r"\b(\w+)\s*:\s*(\w+(?:\s*<[^:@]*>)?)")
_NAMED = re.compile(r"\b(?:alias|const)\s+(\w+)\s*(?::[^=;]+)?=([^;]+);")
_OVERRIDE = re.compile(_ATTRIBUTES + r"\boverride\s+(\w+)")


@dataclass(frozen=True)
class Variable:
    name: str
    group: int
    binding: int
    kind: str
    """As a bind group layout says it: uniform, storage or read-only-storage."""
    type: str


@dataclass(frozen=True)
class Member:
    name: str
    type: str
    align: int | None
    size: int | None


class Module:
    """WGSL without comments. Whatever this cannot read is left for the compiler to report."""

    def __init__(self, code: str) -> None:
        functions = list(_FUNCTION.finditer(code))
        self.entries = [found[2] for found in functions if re.search(r"@\s*compute", found[1])]
        self._bodies = {found[2]: _block_after(code, found.end()) for found in functions}
        self.fields_read = set(re.findall(r"\.\s*(\w+)", code))
        for body in self._bodies.values():
            code = code.replace(body, "")
        self.definitions = {name: text.strip() for name, text in _NAMED.findall(code)}
        in_python = {name: _as_python(text) for name, text in self.definitions.items()}
        self._constants = Definitions(in_python, FUNCTIONS, "const ")
        self.structs = {
            name: [
                Member(
                    member, type, self._attribute(given, "align"), self._attribute(given, "size")
                )
                for given, member, type in _MEMBER.findall(body)
            ]
            for name, body in _STRUCT.findall(code)
        }
        self.variables = [
            Variable(
                name,
                self._attribute(given, "group") or 0,
                self._attribute(given, "binding") or 0,
                space if space == "uniform" or "read_write" in access else "read-only-storage",
                type.strip(),
            )
            for given, space, access, name, type in _VARIABLE.findall(code)
        ]
        # An override that has an @id can be set only by that.
        self.overrides = {
            name: name if (id := self._attribute(given, "id")) is None else str(id)
            for given, name in _OVERRIDE.findall(code)
        }

    def entry(self, wanted: str | None) -> str:
        if wanted is None and len(self.entries) > 1 and "main" not in self.entries:
            raise InvalidInput(f"set entry to one of {', '.join(self.entries)}")
        if wanted is not None and self.entries and wanted not in self.entries:
            raise InvalidInput(unknown("entry", wanted, self.entries))
        return wanted or (self.entries[0] if len(self.entries) == 1 else "main")

    def reachable_code(self, entry: str) -> str:
        reached, pending = {}, [entry]
        while pending:
            if (name := pending.pop()) in self._bodies and name not in reached:
                reached[name] = self._bodies[name]
                pending += re.findall(r"(\w+)\s*\(", reached[name])
        return "\n".join(reached.values())

    def resolve(self, text: str) -> str:
        """Follow aliases and constants that name one another."""
        for _ in self.definitions:
            text = self.definitions.get(text.strip(), text)
        return text.strip()

    def integer(self, text: str) -> int:
        return int(evaluate(_as_python(text), self._constants))

    def _attribute(self, attributes: str, name: str) -> int | None:
        found = re.search(rf"@\s*{name}\s*\(((?:[^(),]|\([^()]*\))*)", attributes)
        return self.integer(found[1]) if found else None


def mentions(code: str, variable: Variable) -> bool:
    return bool(re.search(rf"(?<![\w.]){variable.name}\b", code))


def measures(code: str, variable: Variable) -> bool:
    """Whether the code may pass the variable to `arrayLength`, directly or through a pointer."""
    measured = set(re.findall(r"\barrayLength\s*\([\s(&*]*(\w+)", code))
    pointed_to = re.search(rf"[=,(]\s*&\s*{variable.name}\b[\w\s.]*[;,)]", code)
    pointers = [name for name in measured if is_local(code, name)]
    return variable.name in measured or bool(pointed_to and pointers)


def is_local(code: str, name: str) -> bool:
    return bool(re.search(rf"\b(let|var|const)\s+{name}\b|[(,)]\s*{name}\s*:", code))


def _as_python(text: str) -> str:
    """A constant expression reads as Python once its suffixes are gone."""
    return re.sub(r"\b(\d\w*)[iu]\b", r"\1", text).replace("/", "//")


def _block_after(code: str, start: int) -> str:
    depth = 0
    for brace in re.compile("[{}]").finditer(code, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return code[start : brace.end()]
    return code[start:]
