"""What several commands share."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from opgauge.reports.text import printable


class ProfileName(StrEnum):
    PORTABLE = "portable"
    STRICT = "strict"
    WORST_CASE = "worst-case"


class ToleranceName(StrEnum):
    BOTH = "both"
    DERIVED = "derived"
    DECLARED = "declared"


def _size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter, ValidationError

    try:
        return int(TypeAdapter(ByteSize).validate_python(text))
    except ValidationError:
        raise BadParameter(f"{text!r} is not a size such as 512MiB or 8GB") from None


Paths = Annotated[
    list[Path] | None,
    Argument(
        metavar="[PATH...]",
        help="Fixture files, or folders of test.json files. Default: the bundled cases.",
    ),
]
Op = Annotated[
    str | None,
    Option("--op", metavar="OP", help="Only this op, or the op of files that name none."),
]
Keyword = Annotated[
    str | None, Option("-k", metavar="TEXT", help="Only cases whose op or name contains this.")
]
CaseName = Annotated[str | None, Option("--case", metavar="NAME", help="Only the case so named.")]
MaxSize = Annotated[
    int, Option(parser=_size, metavar="SIZE", help="Refuse a case whose tensors take more.")
]
Adapter = Annotated[
    str | None,
    Option(metavar="TEXT", help="A number or part of a name from `opgauge devices`."),
]
ProfileChoice = Annotated[ProfileName, Option(help="What a correct kernel is allowed to do.")]


def complain(level: str, message: str) -> None:
    print(f"{level}:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
