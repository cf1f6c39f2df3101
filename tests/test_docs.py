"""The manual is checked by running it.

A comment on the line before a code block may say `file: NAME` to save the block, `exit: N`
for a command that should fail, `needs: PACKAGE`, or `not run`.
"""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (.*?) -->\n)?```(\w+)\n(?s:(.*?))```")
OWN_COMMAND = re.compile(r"""(verify|opgauge)( [-\w=.,:/]+| "[^"$`\\]*")*""")
"""A line that needs nothing of a shell. Outside the README, it runs without one."""


def test_generated_pages_are_fresh(cli):
    pages = runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert not stale, "run: python docs/generate.py"
    assert set((ROOT / "docs/ops").iterdir()) <= set(pages)
    assert cli("explain", "GatedAdd").stdout == pages[ROOT / "docs/ops/GatedAdd.md"]


def test_the_schema_accepts_the_bundled_fixtures_and_not_a_bad_one():
    schema = json.loads((ROOT / "docs/fixture.schema.json").read_text())
    for path in (ROOT / "fixtures").glob("*/*.json"):
        jsonschema.validate(document := json.loads(path.read_bytes()), schema)
    document["cases"][0]["tolerance"] = "small"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, schema)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", BLOCK.sub("", page.read_text("utf-8"))):
        assert (page.parent / target).exists(), target


def test_the_readmes_triton_kernel_is_the_example():
    [shown] = [code for _, _, code in BLOCK.findall(PAGES[0].read_text("utf-8")) if "tl." in code]
    assert shown in (ROOT / "examples/triton_kernel.py").read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_code_run(page, tmp_path, cli, device_listing, missing):
    if not device_listing:
        missing("there is no adapter")
    if not shutil.which("sh"):
        missing("the examples need a POSIX shell")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for comment, language, code in BLOCK.findall(page.read_text("utf-8")):
        if comment.startswith("file: "):
            (tmp_path / comment.removeprefix("file: ")).write_text(code, "utf-8")
        elif comment.startswith("needs: ") and not find_spec(comment.removeprefix("needs: ")):
            continue
        elif language in ("sh", "python") and comment != "not run":
            if page.name != "README.md" and all(map(OWN_COMMAND.fullmatch, code.splitlines())):
                for line in code.splitlines():
                    if (done := cli(*shlex.split(line.removeprefix("opgauge ")))).returncode:
                        break
            else:
                program = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
                done = subprocess.run(
                    [*program, code], cwd=tmp_path, env=env, capture_output=True, text=True
                )
            assert done.returncode == int(comment.partition("exit: ")[2] or 0), (code, done)
