import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imported_modules(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", ["spec", "reference", "backends"])
def test_imports_run_one_way(folder):
    ours = [name for name in imported_modules(folder) if name.split(".")[0] == "opgauge"]
    assert {name.partition(".")[2].split(".")[0] for name in ours} == {"spec", folder}


def test_the_command_line_starts_without_heavy_libraries():
    code = "import sys, opgauge.cli; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "typer" in loaded
    assert not {"numpy", "scipy", "pydantic", "wgpu"} & set(loaded)
