"""Writes the pages that come from the code. A test fails when one of them is stale."""

import json
from collections import defaultdict
from pathlib import Path

from typer import Context
from typer.main import get_command

from opgauge.backends.numpy.registry import own_kernels
from opgauge.backends.wgsl.kernels.ops import PLANNERS
from opgauge.cli import app
from opgauge.fixtures import BUNDLED
from opgauge.manual.page import op_page
from opgauge.reference.ops.registry import every_op, family_of, short_name
from opgauge.spec.fixture import FixtureFile

DOCS = Path(__file__).parent


def op_index() -> str:
    lines = [
        "# Ops",
        "",
        "`opgauge explain OP` prints an op's page. Its summary and its sources are notes in the",
        "op's definition, and the rest is computed from the formula that the verifier runs.",
        "Every op has generated cases, and runs on `numpy`. The [glossary](../glossary.md) has the",
        "terms.",
        "",
        "- **NumPy** says whose kernel that is: one written here, or the onnx package's.",
        "- **WGSL** marks a bundled kernel. Other ops are inapplicable on `wgpu`.",
        "- **Peer** marks an op that the tests compare with other people's code: the onnx package,",
        "  ONNX Runtime, gguf, or PyTorch's operators put together as the op describes.",
        "- **Fixtures** marks bundled cases. A run with no op, suite or filter takes these ops.",
    ]
    families = defaultdict(list)
    for op in every_op():
        families[family_of(op)].append(op)
    for family, ops in sorted(families.items()):
        lines += [
            "",
            f"## {family}",
            "",
            "| Op | NumPy | WGSL | Peer | Fixtures |",
            "|---" * 5 + "|",
        ]
        for op in ops:
            has = (op.id in PLANNERS, op.has_peer, (BUNDLED / op.id).is_dir())
            cells = ["own" if op.id in own_kernels() else "onnx", *("yes" * each for each in has)]
            lines.append(f"| [{short_name(op)}]({short_name(op)}.md) | {' | '.join(cells)} |")
    return "\n".join([*lines, ""])


def commands() -> str:
    lines = ["# Commands", "", "Generated from `--help`. `verify` is short for `opgauge verify`."]
    for name, command in get_command(app).commands.items():
        context = Context(command, info_name=f"opgauge {name}", terminal_width=100)
        lines += ["", f"## {name}", "", "```text", command.get_help(context), "```"]
    return "\n".join([*lines, ""])


def schema() -> str:
    generated = {
        "$schema": "https://json-schema.org/draft/2020-12/schema"
    } | FixtureFile.model_json_schema()
    # Any `kind` is valid as an unknown generator, so the alternatives overlap.
    return json.dumps(generated, indent=1).replace('"oneOf"', '"anyOf"') + "\n"


def pages() -> dict[Path, str]:
    return {
        DOCS / "commands.md": commands(),
        DOCS / "fixture.schema.json": schema(),
        DOCS / "ops/README.md": op_index(),
        **{DOCS / f"ops/{short_name(op)}.md": op_page(op) for op in every_op()},
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
