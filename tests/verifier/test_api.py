import numpy as np
import pytest
from builders import normal

import opgauge

X, Y, GATE = normal(4, 8), normal(4, 8, seed=1), normal(4, 1, seed=2)
RIGHT = X + Y * GATE


def test_expect_gives_float64_values_and_bounds_for_every_output():
    expected = opgauge.expect("layernormalization", {"x": X, "scale": Y[0]}, {"epsilon": 0.5})
    assert list(expected) == ["Y", "Mean", "InvStdDev"]
    mean = expected["Mean"]
    assert mean.value.dtype == mean.bound.dtype == np.float64
    np.testing.assert_allclose(mean.value, X.astype("float64").mean(1, keepdims=True), rtol=1e-15)
    assert np.all((mean.bound > 0) & (mean.bound < 1e-6))


@pytest.mark.parametrize("outputs", [RIGHT, [RIGHT], {"output": RIGHT}, np.asfortranarray(RIGHT)])
def test_ways_to_pass_arrays(outputs):
    assert opgauge.check("GatedAdd", [X, Y, GATE], outputs).ok
    assert opgauge.check("com.microsoft.GatedAdd", {"gate": GATE, "y": Y, "X": X}, outputs).ok


def test_check_draws_the_line_where_expect_says():
    expected = opgauge.expect("GatedAdd", [X, Y, GATE])["output"]
    for steps in range(-4, 5):
        got = RIGHT + steps * np.spacing(RIGHT)
        [output] = opgauge.check("GatedAdd", [X, Y, GATE], got).outputs
        assert output.mismatches == np.sum(np.abs(got - expected.value) > expected.bound)


def test_a_failure_reads_well():
    wrong = RIGHT.copy()
    wrong[2, 5] = 9
    opgauge.assert_correct("GatedAdd", [X, Y, GATE], RIGHT)
    with pytest.raises(AssertionError, match=r"(?s)1 of 32 elements.*output\[2, 5\] got 9, wanted"):
        opgauge.assert_correct("GatedAdd", [X, Y, GATE], wrong)


@pytest.mark.parametrize("outputs", [RIGHT.astype("float64"), RIGHT.ravel(), {}])
def test_a_wrong_or_missing_output_fails(outputs):
    assert opgauge.check("GatedAdd", [X, Y, GATE], outputs).status == "fail"


def test_undecided_is_not_ok():
    ones = np.ones(3, "float32")
    verdict = opgauge.check("MeanVarianceNormalization", ones, ones, {"axes": [0]})
    assert (verdict.ok, verdict.status) == (False, "inapplicable")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [([X, Y], "needs the input gate"), ([X, Y, GATE, X], "got 4"), ([[1.0]] * 3, "X is float64")],
)
def test_bad_inputs(inputs, message):
    with pytest.raises(ValueError, match=message):
        opgauge.expect("GatedAdd", inputs)


def test_torch_tensors_that_need_gradients():
    torch = pytest.importorskip("torch")
    x, y, gate = (torch.tensor(each, requires_grad=True) for each in (X, Y, GATE))
    assert opgauge.check("GatedAdd", [x, y, gate], x + y * gate).ok
