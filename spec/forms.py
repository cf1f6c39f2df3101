"""The shapes that cases can have, for an op whose signature gives them only in words."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Form:
    """One way to call an op.

    `inputs` gives a pattern, as for `Dims`, to each `Irregular` input. An optional input that it
    leaves out is not given. `attrs` gives attributes as terms of the same names: `"2*R"`.
    """

    name: str
    inputs: Mapping[str, str]
    attrs: Mapping[str, str] = field(default_factory=dict)
