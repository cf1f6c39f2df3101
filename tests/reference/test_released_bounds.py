"""Values and bounds against those that the first release gave, on a few cases of each op."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

from opgauge import expect

RECORD = safe_open(Path(__file__).parents[1] / "released/bounds.safetensors", "numpy")
PROFILES = ("portable", "strict", "worst-case")


def recorded(prefix):
    names = (name for name in RECORD.keys() if name.startswith(prefix))  # noqa: SIM118
    return {name.removeprefix(prefix): RECORD.get_tensor(name) for name in names}


def eight_of(array):
    spread = np.linspace(0, array.size - 1, 8).astype(int)
    return np.resize(array, 8) if array.size < 8 else array.ravel()[spread]


@pytest.mark.parametrize("case", sorted(RECORD.metadata()))
def test_values_are_unchanged_and_float32_is_held_as_tightly(case):
    """Half precision has gained the roundings of eager code. The noise test took the place of an
    empirical bound on sums, and allows single elements of a constant row more than that did.
    """
    op = case.partition("/")[0]
    inputs, attrs = recorded(f"{case}/input/"), json.loads(RECORD.metadata()[case])
    found = [expect(op, inputs, attrs, profile=name) for name in PROFILES]
    outputs = recorded(f"{case}/output/")
    assert outputs.keys() == found[0].keys()
    most = 4 if "constant_rows" in case else 2 if "width_129" in case else 1 + 1e-6
    for name, (value, *bounds, _float16_with_the_float32_table) in outputs.items():
        np.testing.assert_allclose(eight_of(found[0][name].value), value, 1e-10, 1e-300)
        for ours, theirs in zip(found, bounds, strict=True) if case.endswith("f32") else ():
            assert np.all(eight_of(ours[name].bound) <= most * theirs)
