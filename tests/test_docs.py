"""The manual is checked by running it.

A comment on the line before a code block may say `file: NAME` to save the block, `exit: N`
for a command that should fail, `needs: PACKAGE`, or `not run`, with `; ` between two. After
`output`, each line of the block must be part of what the block before it printed.
"""

import ast
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from opgauge.backends.interface import BackendSpec, Buffers
from opgauge.cases.steering import Steering
from opgauge.cases.suites import SUITES, Suites
from opgauge.reference.ops.registry import find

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


def test_the_help_names_the_real_backends_and_suites():
    text = " ".join((ROOT / "docs/commands.md").read_text("utf-8").split())
    backends, suites = (
        set(re.split(", | or ", re.search(rf"--{option} NAME (.*?)(?: or file.py|\.)", text)[1]))
        for option in ("backend", "suite")
    )
    named_otherwise = {"outputs", "python"}
    assert backends == entry_points(group="opgauge.backends").names - named_otherwise
    assert suites == {"fixtures", *SUITES}


def test_the_schema_accepts_the_bundled_fixtures_and_not_a_bad_one():
    schema = json.loads((ROOT / "docs/fixture.schema.json").read_text())
    for path in (ROOT / "fixtures").glob("*/*.json"):
        jsonschema.validate(document := json.loads(path.read_bytes()), schema)
    document["cases"][0]["tolerance"] = "small"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, schema)


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def test_links_lead_somewhere():
    broken = [
        f"{page.name} links to {target.name}#{anchor}"
        for page in [*PAGES, ROOT / "CHANGELOG.md", *(ROOT / "docs/ops").iterdir()]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}


def test_the_readmes_racing_shader_passes_allclose(tmp_path, device_listing, missing):
    if not (adapter := re.search(r"(\d+).*software", device_listing)):
        missing("there is no software adapter")
    [code] = [code for _, _, code in BLOCK.findall(PAGES[0].read_text("utf-8")) if "sed " in code]
    run_block("sh", code.rpartition("verify")[0], tmp_path, None)
    assert "workgroupUniformLoad" not in (tmp_path / "mine/kernel.wgsl").read_text("utf-8")

    case = Suites(find("RMSNormalization"), Steering()).named("edge", "edge_width_64_f32")
    (x, scale), spec = (inputs := case.make_inputs()).values(), tmp_path / "mine/launch.toml"
    backend, y = BackendSpec("wgpu", adapter[1], spec).start(), np.full_like(x, np.nan)
    backend.prepare(case.call)(Buffers(inputs, {"Y": y}, poison=0))
    assert np.allclose(y, x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-5) * scale)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_code_run(page, tmp_path, cli, device_listing, missing):
    if not device_listing:
        missing("there is no adapter")
    if not shutil.which("sh"):
        missing("the examples need a POSIX shell")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    printed = None
    for comment, language, code in BLOCK.findall(page.read_text("utf-8")):
        notes = dict(note.partition(": ")[::2] for note in comment.split("; "))
        if "file" in notes:
            (tmp_path / notes["file"]).write_text(code, "utf-8")
        elif "output" in notes:
            assert printed is None or all(line in printed for line in code.splitlines()), printed
        elif "needs" in notes and not find_spec(notes["needs"]):
            printed = None
        elif language in ("sh", "python") and "not run" not in notes:
            in_process = page.name != "README.md" and language == "sh"
            done = run_block(language, code, tmp_path, cli if in_process else None)
            assert done.returncode == int(notes.get("exit", 0)), (code, done)
            printed = done.stdout + done.stderr


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_an_examples_own_command_passes(example, tmp_path, cli):
    """On one case, and on the CPU."""
    source = example.read_text("utf-8")
    imported = re.findall(r"^ *(?:import|from) (\w+)", source, re.MULTILINE)
    for package in {"torch", "triton"}.intersection(imported):
        pytest.importorskip(package)
    if "triton" in source and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("Triton needs a GPU")
    text = ast.get_docstring(ast.parse(source)).replace("\\\n", "")
    command = re.search(r"^verify .*", text, re.MULTILINE)[0]
    command = command if "triton" in source else command.replace("torch:cuda", "torch")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    done = cli(*shlex.split(command), "-k", "edge_standard_normal")
    assert done.returncode == 0, done


def run_block(language, code, folder, cli):
    """Of opgauge's own commands in a row, it gives the last that ran."""
    if cli and all(map(OWN_COMMAND.fullmatch, code.splitlines())):
        for line in code.splitlines():
            if (done := cli(*shlex.split(line.removeprefix("opgauge ")))).returncode:
                break
        return done
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    program = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
    return subprocess.run([*program, code], cwd=folder, env=env, capture_output=True, text=True)
