import math

import numpy as np
import pytest
from builders import gated_add, make_case, tensor

from opgauge.cases.case import fill
from opgauge.spec.generators import STRETCH, Cycle


def generated(count, dtype="float32", **description):
    inputs = {"x": tensor([count], dtype, **description)}
    case = make_case("MeanVarianceNormalization", inputs, attrs={"axes": []})
    return case.make_inputs()["X"]


def test_a_cycle_carries_on_across_stretches():
    count = 2 * STRETCH + 5
    values = generated(count, data={"kind": "cycle", "values": [1, 2, 3]})
    assert np.array_equal(values, np.arange(count) % 3 + 1)


@pytest.mark.parametrize("count", [1, 2, STRETCH + 7])
def test_linspace_includes_both_ends(count):
    values = generated(count, data={"kind": "linspace", "start": -1, "end": 0.3})
    assert np.array_equal(values, np.linspace(-1, 0.3, count).astype("float32"))


def test_fill_float32():
    data = {"kind": "fillFloat32", "sinStep": 0.1, "cosStep": 0.3, "scale": 2, "offset": 5}
    i = STRETCH + 3
    wanted = 5 + 2 * (math.sin(i * 0.1) + math.cos(i * 0.3))
    assert generated(i + 1, data=data)[i] == np.float32(wanted)


def test_numbers_spelt_as_strings():
    values = generated(4, data={"kind": "values", "values": ["NaN", "Infinity", "-Infinity", "-7"]})
    np.testing.assert_array_equal(values, [np.nan, np.inf, -np.inf, -7])
    assert np.all(generated(2, data={"kind": "negativeInfinity"}) == -np.inf)


def test_float16_is_rounded_once():
    just_above_a_tie = 1 + 2**-11 + 2**-30
    values = generated(1, "float16", data={"kind": "constant", "value": just_above_a_tie})
    assert values[0] == 1 + 2**-10
    assert generated(1, "float16", data={"kind": "constant", "value": 1e6})[0] == np.inf


def test_distributions():
    values = generated(3 * STRETCH, seed=1, scale=2, offset=10)
    assert (values.mean(), values.std()) == pytest.approx((10, 2), abs=0.02)
    assert not np.array_equal(values[:9], values[STRETCH : STRETCH + 9])
    for description in ({"min": 2, "max": 6}, {"scale": 2, "offset": 4}):
        values = generated(STRETCH, dist="uniform", **description)
        assert (values.min(), values.max()) == pytest.approx((2, 6), abs=0.001)


def test_a_seed_always_gives_the_same_values():
    assert generated(2, seed=7).tolist() == pytest.approx([0.81572307, 0.25689756], rel=1e-7)


def test_unseeded_inputs_differ():
    inputs = make_case("GatedAdd", gated_add()["inputs"]).make_inputs()
    assert not np.array_equal(inputs["X"], inputs["Y"])


@pytest.mark.parametrize("period", [1, 3, STRETCH - 1, STRETCH, STRETCH + 7, 2 * STRETCH + 1])
def test_a_cycle_repeats_across_stretches_and_keeps_no_copy(period):
    cycle, filled = Cycle(np.arange(period, dtype=float)), np.empty(3 * STRETCH + 5)
    fill(filled, cycle)
    np.testing.assert_array_equal(filled, np.arange(filled.size) % period)
    assert vars(cycle).keys() == {"values"}
