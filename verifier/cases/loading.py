"""Finding fixture files and reading their cases."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from opgauge.cases.case import Case, UnsupportedCase, resolve
from opgauge.cases.finding import files
from opgauge.cases.spelling import OP_ID, check_op_spelling, is_real_op
from opgauge.reference.ops.op import Op
from opgauge.reference.ops.registry import every_op, lookup
from opgauge.spec.errors import InvalidInput, Unsupported, located, slip_for, unknown
from opgauge.spec.fixture import CaseSpec, FixtureFile
from opgauge.spec.model import TOO_DEEP, check_depth, field_path, first_problem, unknown_keys


@dataclass
class Loaded:
    cases: list[Case | UnsupportedCase] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def load(paths: Sequence[Path], op: Op | None = None, name: str = "test.json") -> Loaded:
    """Read fixture files, and the files called `name` under folders.

    `op` selects among files whose op is known, and names the op of the others.
    """
    loaded = Loaded()
    for path in files(paths, name):
        with located(str(path)):
            fixture = parse(read_json(path))
            cases = cases_of(fixture, path, op, asked_for=path in paths)
        loaded.cases += cases
        if cases and (keys := sorted(set(unknown_keys(fixture)))):
            loaded.warnings.append(f"{path}: unknown keys have no effect: {', '.join(keys)}")
    return loaded


def cases_of(
    fixture: FixtureFile, path: Path, op: Op | None, asked_for: bool
) -> list[Case | UnsupportedCase]:
    """For a file that was `asked_for` by name, `op` outranks the name of its folder."""
    named = fixture.op or (None if op and asked_for else _op_of_folder(path))
    if op and named == op.id:  # It may be a user's function, which is in no registry.
        return [_case(spec, op.id, fixture, path, op) for spec in fixture.cases]
    if named and not lookup(named):
        with located("op" if fixture.op else "the op's folder"):
            check_op_spelling(named, [each.id for each in every_op()])
    if op and named and lookup(named) is not op:
        return []
    if not (op_name := op.id if op else named):
        raise InvalidInput('no op is named: add an "op" key, or pass --op')
    return [_case(spec, op_name, fixture, path, op or lookup(op_name)) for spec in fixture.cases]


def read_json(path: Path) -> Any:
    return decode_json(read_bytes(path))


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidInput(error.strerror) from None


def decode_json(contents: bytes) -> Any:
    try:
        document = json.loads(contents, object_pairs_hook=_without_duplicates)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise InvalidInput(f"invalid JSON at {where}: {error.msg}") from None
    except ValueError as error:
        raise InvalidInput(f"invalid JSON: {error}") from None
    except RecursionError:
        raise InvalidInput(f"invalid JSON: {TOO_DEEP}") from None
    check_depth(document)
    return document


def parse(document: Any) -> FixtureFile:
    try:
        fixture = FixtureFile.model_validate(document)
    except ValidationError as error:
        keys, problem = first_problem(error)
        places = [field_path(keys)]
        match keys:
            case ["cases", int(index), *rest] if isinstance(document["cases"][index], dict):
                name = document["cases"][index].get("name")
                places = [f"case {name!r}" if name else f"cases[{index}]", field_path(rest)]
        raise InvalidInput(": ".join([*filter(None, places), problem])) from None
    for name, count in Counter(case.name for case in fixture.cases).items():
        if count > 1:
            raise InvalidInput(f"case {name!r}: name: duplicate, used by {count} cases")
    return fixture


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    if len(merged) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice in one object")
    return merged


def _op_of_folder(path: Path) -> str | None:
    """A link may be named for an op where its target is not."""
    folders = (folder.name for folder in (*path.resolve().parents, *path.absolute().parents))
    return next(filter(_names_an_op, folders), None)


def _names_an_op(folder: str) -> bool:
    if lookup(folder) or OP_ID.fullmatch(folder):
        return True
    return folder.count(".") > 1 and bool(slip_for(folder, [op.id for op in every_op()]))


def _case(
    spec: CaseSpec, op_name: str, file: FixtureFile, path: Path, op: Op | None
) -> Case | UnsupportedCase:
    if op is None:
        if not (OP_ID.fullmatch(op_name) or is_real_op(op_name)):
            raise InvalidInput(f"op: {unknown('op', op_name, [each.name for each in every_op()])}")
        return UnsupportedCase(spec.name, op_name, f"the op {op_name} is not defined", path)
    spec = spec.model_copy(update={"tunable_space": file.tunable_space | spec.tunable_space})
    try:
        with located(f"case {spec.name!r}"):
            return resolve(spec, op, file.fixture_arrays, path)
    except Unsupported as reason:
        return UnsupportedCase(spec.name, op.id, str(reason), path)
