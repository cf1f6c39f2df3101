"""An editable install finds every file, so only this would notice one that a wheel leaves out."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]


def folder_of(package):
    top = max((each for each in SETTINGS["package-dir"] if package.startswith(each)), key=len)
    return ROOT.joinpath(SETTINGS["package-dir"][top], *package.removeprefix(top).split("."))


def test_every_file_of_the_product_is_packaged():
    packaged = {
        path
        for package in SETTINGS["packages"]
        for pattern in ["*.py", *SETTINGS["package-data"].get(package, [])]
        for path in folder_of(package).glob(pattern)
    }
    present = {
        path
        for folder in SETTINGS["package-dir"].values()
        for path in (ROOT / folder).rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert present - packaged == set()
