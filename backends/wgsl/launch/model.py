"""The launch file format. docs/launch-files.md describes each key."""

from typing import Any, TypeAlias

from pydantic import Field

from opgauge.spec.model import TomlModel

Table: TypeAlias = dict[str, Any]
"""Of expressions, or of literal numbers, booleans and lists."""


class PassSpec(TomlModel):
    shader: str
    entry: str | None = None
    when: str | None = None
    defines: Table = {}
    constants: Table = {}
    bindings: list[Any]
    dispatch: Any


class LaunchFile(TomlModel):
    op: str
    dtypes: list[str] | None = None
    when: str | None = None
    include: list[str] = []
    tunables: dict[str, int | float | bool | str] = {}
    values: Table = {}
    defines: Table = {}
    uniforms: dict[str, Table] = {}
    scratch: Table = {}
    zeroed: list[str] = []
    in_place: dict[str, str] = {}
    passes: list[PassSpec] = Field(alias="pass", min_length=1)
