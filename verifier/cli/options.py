"""What several commands share."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option
from typer.core import TyperCommand

from opgauge.reports.text import printable

_CHOICES = ("adapter", "backend", "case", "kernel", "keyword", "op", "outputs", "when")


class ProfileName(StrEnum):
    PLATFORM = "platform"
    PORTABLE = "portable"
    FAST_MATH = "fast-math"
    STRICT = "strict"
    WORST_CASE = "worst-case"


class ToleranceName(StrEnum):
    BOTH = "both"
    DERIVED = "derived"
    DECLARED = "declared"


class AccumulateName(StrEnum):
    FLOAT32 = "float32"
    TF32X3 = "tf32x3"
    TF32 = "tf32"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"


class Choosing(TyperCommand):
    """If the last of two choices won, a green run would seem to have tested the first too."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if option.name in _CHOICES and not option.multiple and given.count(option) > 1:
                ctx.fail(f"{option.opts[0]} may be given only once")
        return super().parse_args(ctx, args)


def _load_plugins(paths: list[Path] | None) -> None:
    from opgauge.run.plugins import load_plugins

    load_plugins(paths or ())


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
    Option(
        "--op",
        metavar="OP",
        help="Only this op, or the op of files that name none. It may be your own reference: "
        "file.py:function, a KernelBench problem or an ONNX model.",
    ),
]
Backward = Annotated[
    bool, Option("--backward", help="Judge the kernel's gradients too, against autograd.")
]
Keyword = Annotated[
    str | None, Option("-k", metavar="TEXT", help="Only cases whose op or name contains this.")
]
CaseNames = Annotated[
    list[str] | None,
    Option("--case", metavar="NAME", help="Only the case so named. May be repeated."),
]
Suites = Annotated[
    list[str] | None,
    Option(
        "--suite",
        metavar="NAME",
        help="fixtures, edge, extreme or huge. May be repeated. With no PATH, the first two run.",
    ),
]
MaxSize = Annotated[
    int, Option(parser=_size, metavar="SIZE", help="The most that a case's tensors may take.")
]
MaxSizeUnlessHuge = Annotated[
    int | None,
    Option(
        parser=_size,
        metavar="SIZE",
        help="Refuse a fixture whose tensors take more, and leave out such a generated case. "
        "Default: 4GiB, except in --suite huge.",
    ),
]
Adapter = Annotated[
    str | None,
    Option(metavar="TEXT", help="A number or part of a name from `opgauge devices`."),
]
ProfileChoice = Annotated[ProfileName, Option(help="What a correct kernel is allowed to do.")]


Accumulate = Annotated[
    AccumulateName,
    Option(help="The precision of intermediate results. tf32 is for products alone."),
]
Backends = Annotated[
    list[str] | None,
    Option(
        "--backend",
        metavar="NAME",
        help="numpy, wgpu, browser, sanitizer, onnxruntime, onnxruntime-webgpu or "
        "file.py:function. May be repeated. Default: numpy, and wgpu if there is an adapter.",
    ),
]
LaunchFile = Annotated[
    Path | None, Option("--kernel", metavar="FILE", help="A launch file for your own WGSL.")
]
AllowCommands = Annotated[
    bool, Option("--allow-commands", help="Let the launch file run the programs that it names.")
]
Sanitize = Annotated[
    bool, Option(help="With --kernel, also look for races and stray indices in a few cases.")
]
Arrays = Annotated[
    str | None,
    Option(metavar="KIND", help="What a Python kernel takes: numpy, torch, torch:cuda, jax, cupy."),
]
When = Annotated[
    str | None,
    Option(metavar="EXPR", help="Only cases for which this holds: 'shapes.X[-1] % 4 == 0'."),
]
Dtypes = Annotated[
    list[str] | None,
    Option(
        "--dtype",
        metavar="NAME",
        help="Only this dtype, or as TENSOR=NAME that of one tensor. May be repeated.",
    ),
]
Attrs = Annotated[
    list[str] | None,
    Option("--attr", metavar="NAME=VALUE", help="Only these values of an attribute: axis=0,-1."),
]
Dims = Annotated[
    list[str] | None,
    Option("--dim", metavar="NAME=SIZE", help="Only these sizes of a dimension: K=64,128."),
]
Timeout = Annotated[
    float, Option(min=0.001, max=1e6, metavar="SECONDS", help="For one run of a kernel.")
]


_PLUGIN_HELP = "A file that defines ops of your own."
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", callback=_load_plugins, help=_PLUGIN_HELP),
]
PluginFiles = Annotated[list[Path] | None, Option("--plugin", metavar="FILE", help=_PLUGIN_HELP)]
"""For a command that loads them itself, once its reports can record that one failed."""


def complain(level: str, message: str) -> None:
    print(f"{level}:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
