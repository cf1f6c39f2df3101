"""The probe's findings on simulated devices, since no real one here has every habit."""

import numpy as np
import pytest

from opgauge.backends.webgpu.conversions import TRIAL, ConversionProbe
from opgauge.backends.wgsl.plan import Pass
from opgauge.spec.formats import FLOAT16, Conversions

TO_WHOLE = {"nearest": np.rint, "zero": np.trunc, "away": lambda x: np.trunc(x + np.sign(x) / 2)}


class Simulated:
    """One field of every other trial is rounded as asked, and all else to nearest even."""

    def __init__(self, field, rounding, flushes):
        self.field, self.to_whole, self.flushes = field, TO_WHOLE[rounding], flushes

    def write(self, name, offset, bits):
        self.trials = bits.view(TRIAL).copy()

    def read(self, name, offset, size):
        x, a, b = (self.trials[name].astype(float) for name in "xab")
        exact = {"narrowed": x, "quantized": x, "widened": a, "sum": a + b, "product": a * b}
        for field, values in exact.items():
            self.trials[field] = FLOAT16.round(values)
        odd = FLOAT16.snap(exact[self.field][1::2], self.to_whole)
        self.trials[self.field][1::2] = np.where(self.flushes & (abs(odd) < FLOAT16.tiny), 0, odd)
        return self.trials.view(np.uint8)

    compile = allocate = dispatch = release = lambda *unused: None


def found(source, *habit):
    return ConversionProbe(Simulated(*habit)).of_passes([Pass(source, {}, (1, 1, 1))])


@pytest.mark.parametrize("flushes", [False, True])
@pytest.mark.parametrize("rounding", TO_WHOLE)
@pytest.mark.parametrize(
    ("source", "field"),
    [
        ("f16(x)", "narrowed"),
        ("array<vec4h>", "sum"),
        ("2.0h * x", "product"),
        ("pack2x16float(x)", "narrowed"),
        ("quantizeToF16(x)", "quantized"),
    ],
)
def test_each_habit_is_found(source, field, rounding, flushes):
    assert found(source, field, rounding, flushes) == Conversions(
        rounding == "nearest", not flushes
    )


@pytest.mark.parametrize("source", ["f32(f16(x))", "unpack2x16float(x)"])
def test_a_load_that_flushes_is_found(source):
    assert found(source, "widened", "nearest", True) == Conversions(True, False)


def test_only_the_ways_that_a_shader_uses_count():
    source = "enable f16; pack2x16float(x) // not quantizeToF16(x)"
    assert found(source, "quantized", "zero", True) == Conversions.ieee()
    assert found(f"quantizeToF16(x); {source}", "quantized", "zero", True) == Conversions()
