"""The base of every model that is read from a user's file, and its error messages."""

import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from opgauge.spec.errors import InvalidInput, located, lookalike, unknown

MAX_DEPTH = 100
"""Of tables and lists within one another, which much of our code walks by recursion."""
TOO_DEEP = f"lists and tables may be nested {MAX_DEPTH} deep at most"


class Model(BaseModel):
    """Keeps unknown keys, except those that look like a misspelling of a known one."""

    model_config = ConfigDict(
        alias_generator=to_camel, extra="allow", frozen=True, strict=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_misspellings(cls, data: Any) -> Any:
        if isinstance(data, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            closed = cls.model_config.get("extra") == "forbid"
            for key in data:
                if key not in known and (closed or lookalike(key, known)):
                    raise ValueError(unknown("key", key, known))
        return data


class TomlModel(Model):
    """A table in one of our own TOML formats, where every unknown key is an error."""

    model_config = ConfigDict(alias_generator=None, extra="forbid")

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_text(path)
        with located(str(path)):
            try:
                document = tomllib.loads(text)
            except ValueError as error:
                raise InvalidInput(f"invalid TOML: {error}") from None
            except RecursionError:
                raise InvalidInput(TOO_DEEP) from None
            check_depth(document)
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            keys, problem = first_problem(error)
            places = filter(None, [str(path), field_path(keys), problem])
            raise InvalidInput(": ".join(places)) from None


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{path}: not UTF-8: {error}") from None


def check_depth(document: object) -> None:
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        containers = [each for each in level if isinstance(each, (dict, list))]
        if not containers:
            return
        level = [
            item
            for each in containers
            for item in (each.values() if isinstance(each, dict) else each)
        ]
    raise InvalidInput(TOO_DEEP)


def unknown_keys(value: object) -> Iterator[str]:
    """The keys that were kept but not understood, anywhere inside `value`."""
    if isinstance(value, Model) and not hasattr(
        value, "kind"
    ):  # A generator's make it unsupported.
        yield from value.model_extra or ()
        value = list(vars(value).values())
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            if not isinstance(each, float):
                yield from unknown_keys(each)


def first_problem(error: ValidationError) -> tuple[list[str | int], str]:
    """Where validation first failed, as keys into the file, and why."""
    problem = error.errors()[0]
    # Union members are tagged "<name>" so that they can be told from keys.
    keys = [key for key in problem["loc"] if not str(key).startswith("<")]
    if problem["type"] == "value_error":
        return keys, str(problem["ctx"]["error"])
    if problem["type"] == "missing":
        return keys, "is required"
    expected = problem["msg"].replace("Input should be", "expected").split(" or instance of")[0]
    return keys, f"{expected}, got {problem['input']!r:.60}"


def field_path(keys: Sequence[str | int]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")
