"""Writes the pages that come from the code. A test fails when one of them is stale."""

import json
from pathlib import Path

from typer import Context
from typer.main import get_command

from opgauge.cli import app
from opgauge.manual.page import op_page
from opgauge.reference.ops.registry import every_op, short_name
from opgauge.spec.fixture import FixtureFile

DOCS = Path(__file__).parent


def op_index() -> str:
    def names(tensors: tuple) -> str:
        return ", ".join(tensor.name + "?" * tensor.optional for tensor in tensors)

    rows = [
        f"| [{op.id}]({short_name(op)}.md) | {names(op.inputs)} | {names(op.outputs)} |"
        for op in every_op()
    ]
    intro = "These pages are generated from the definitions that the verifier runs."
    usage = "`opgauge explain OP` prints one. A question mark means optional."
    return "\n".join(
        ["# Ops", "", intro, usage, "", "| Op | Inputs | Outputs |", "|---|---|---|", *rows, ""]
    )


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
