"""Importing what `file.py:name` or `module:name` points to."""

import ast
import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from opgauge.spec.calling import SEED
from opgauge.spec.errors import Unavailable, unknown


def split_name(name: str, by_default: str) -> tuple[str, str]:
    """The file or module, and the name in it. A colon may also be a drive letter's."""
    where, _, attribute = name.rpartition(":")
    return (name, by_default) if name.endswith(".py") else (where, attribute)


def import_source(
    where: str, alias: str, edit: Callable[[ast.Module], None] = lambda tree: None
) -> ModuleType:
    """A file goes by `alias`, so that one called `numpy.py` or `torch.py` hides nothing."""
    if not where:
        raise Unavailable("name a function, as file.py:function or module:function")
    if torch := sys.modules.get("torch"):  # A module that it makes has the same weights each time.
        torch.manual_seed(SEED)
    try:
        if not where.endswith(".py"):
            sys.path.insert(0, "")
            return importlib.import_module(where)
        if not (path := Path(where).resolve()).is_file():
            raise Unavailable(f"{where}: no such file")
        sys.path.append(str(path.parent))
        spec = importlib.util.spec_from_file_location(alias, path)
        assert spec is not None
        module = sys.modules[alias] = importlib.util.module_from_spec(spec)
        edit(tree := ast.parse(path.read_bytes(), path))
        exec(compile(ast.fix_missing_locations(tree), path, "exec"), vars(module))
        return module
    except SystemExit as error:
        raise Unavailable(f"{where} called sys.exit({error.code!r}) as it was imported") from None


def callable_in(module: ModuleType, attribute: str, is_named: bool) -> Callable[..., Any]:
    if callable(function := getattr(module, attribute, None)):
        return cast(Callable[..., Any], function)
    if not is_named:
        raise Unavailable(
            f"name a function, as file.py:function or module:function, or define {attribute}"
        )
    own = (inspect.isfunction, inspect.isclass)
    known = [key for key, value in vars(module).items() if any(test(value) for test in own)]
    raise Unavailable(unknown("function", attribute, known))
