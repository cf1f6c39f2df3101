"""What the declared floors promise. `tox -e floors` runs this with each dependency at its own."""

import json
import tomllib
from importlib.resources import files
from pathlib import Path

import array_api_compat
import numpy as np
import pytest

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))[
    "project"
]


def test_every_dependency_has_a_floor():
    groups = [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]
    assert [each for group in groups for each in group if ">=" not in each] == []


def test_playwrights_own_chromium_is_new_enough():
    listing = files(pytest.importorskip("playwright")).joinpath("driver/package/browsers.json")
    [chromium] = [
        b for b in json.loads(listing.read_bytes())["browsers"] if b["name"] == "chromium"
    ]
    assert int(chromium["browserVersion"].partition(".")[0]) >= 140


def test_the_array_api_of_2024_is_there():
    x = np.asarray([2.0, 3.0])
    xp = array_api_compat.array_namespace(x, api_version="2024.12")
    assert float(xp.cumulative_prod(x)[1]) == 6


def test_an_op_newer_than_onnx_runtime_is_no_error(verify):
    pytest.importorskip("onnxruntime")
    done = verify("--backend", "onnxruntime", "--op", "SwiGLU", "--suite", "fixtures")
    assert done.statuses and set(done.statuses.values()) <= {"pass", "inapplicable"}
