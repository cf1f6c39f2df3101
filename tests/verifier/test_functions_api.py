"""A PyTorch function or module as the op of `check`."""

import gc
import sys
import weakref

import numpy as np
import pytest

import opgauge

torch = pytest.importorskip("torch")
F = torch.nn.functional


def rms(x, w, eps=1e-6):
    return x * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + eps).to(x.dtype) * w


def drawn(*shapes, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_function_tells_its_own_result_from_a_wrong_one(dtype):
    x, w = drawn((4, 64), (64,), dtype=dtype)
    opgauge.assert_correct(rms, [x, w], F.rms_norm(x, [64], w, 1e-6))
    assert opgauge.check(rms, [x, w], rms(x, w, 0.3)).status == "fail"


def test_arguments_go_by_position_or_by_keyword_and_may_be_plain():
    def f(parts, scale, bias=None, *, power=1):
        return torch.cat(parts) ** power * scale + (0 if bias is None else bias)

    a, b, scale = drawn((3,), (2,), ())
    right = f([a, b], scale, power=2)
    assert opgauge.check(f, [[a, b], scale, None], right, {"power": 2})
    assert opgauge.check(f, {"scale": scale.requires_grad_(), "parts": (a, b), "power": 2}, right)
    assert opgauge.check(f, [[a.numpy(), b.numpy()], np.float32(3)], 3 * np.concatenate([a, b]))
    assert not opgauge.check(f, [[a, b], scale], right)


def test_outputs_are_a_tensor_a_sequence_or_a_dict():
    def f(output):
        return {"output": output.tanh(), "best": output.argmax(), "count": 3}

    [x] = drawn((5,))
    assert opgauge.check(f, x, f(x))
    assert opgauge.check(f, x, (x.tanh(), x.argmax()))
    assert not opgauge.check(f, x, {"best": x.argmin(), "output": x.tanh()})
    assert "gave no best" in opgauge.check(f, x, x.tanh()).reason
    np.testing.assert_allclose(opgauge.expect(torch.tanh, x)["output"].value, x.double().tanh())


def test_a_wrong_dtype_or_shape_fails_and_says_which():
    x, w = drawn((4, 8), (8,), dtype=torch.bfloat16)
    assert "wrong dtype: output is float32" in opgauge.check(rms, [x, w], rms(x, w).float()).reason
    assert "wrong shape" in opgauge.check(rms, [x, w], rms(x, w)[None]).reason


def test_nothing_of_an_earlier_call_is_used_or_kept():
    [x], layer, setting = drawn((4, 8)), torch.nn.Linear(8, 3), {"scale": 2}

    def f(x):
        return layer(x) * setting["scale"]

    for reference in (f, layer):
        before = reference(x)
        assert opgauge.check(reference, x, before)
        setting["scale"] += 1
        layer.weight.data.mul_(2)
        assert not opgauge.check(reference, x, before)
        assert opgauge.check(reference, x, reference(x))
    weight, layer, reference, before = weakref.ref(layer.weight), None, None, None
    gc.collect()
    assert weight() is None


def test_a_module_is_left_as_it_was():
    [x], norm = drawn((16, 4)), torch.nn.BatchNorm1d(4)
    assert not opgauge.check(norm, x, x)
    assert opgauge.check(norm, x, F.batch_norm(x, None, None, training=True))
    assert not norm.running_mean.any()
    assert norm.num_batches_tracked == 0


def test_gradients_are_those_of_the_inputs_that_require_one():
    x, w, dy = drawn((4, 64), (64,), (4, 64))
    dx, dw = torch.autograd.grad(
        F.rms_norm(x.requires_grad_(), [64], w.requires_grad_(), 1e-6), [x, w], dy
    )
    assert opgauge.check(rms, [x, w], [dx, dw], backward=dy)
    assert opgauge.check(rms, [x.detach(), w.detach(), 1e-6], [dx, dw, None], backward=dy)
    assert opgauge.check(rms, [x.detach(), w], dw, backward=dy)
    assert opgauge.check(rms, [x, w], {"w": dw, "output": rms(x, w)}, backward=dy).unchecked == [
        "grad_x"
    ]
    assert not opgauge.check(rms, [x, w], [dx, dw * 1.001], backward=dy)
    assert "gave no grad_w" in opgauge.check(rms, [x, w], [dx, None], backward=dy).reason
    assert x.grad is None
    with pytest.raises(ValueError, match=r"grad_output is float32\[64\], and should be"):
        opgauge.check(rms, [x, w], [dx, dw], backward=dy[0])


def test_a_modules_gradients_count():
    (x, dy), layer = drawn((4, 8), (4, 3)), torch.nn.Linear(8, 3)
    assert opgauge.check(layer, x, [dy.T @ x, dy.sum(0)], backward=dy)
    assert not opgauge.check(layer, x, [dy.T @ x, dy.mean(0)], backward=dy)


def test_a_named_op_has_gradients_too():
    x, dy = drawn((4, 33), (4, 33))
    y = x.softmax(-1)
    assert opgauge.check("Softmax", x, y * (dy - (y * dy).sum(-1, True)), backward=dy)
    assert not opgauge.check("Softmax", x, y * dy, backward=dy)


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        (F.dropout, torch.ones(3), "random"),
        (torch.tanh, np.ones(3), "is float64"),
        (torch.tanh, [2.0], "given no tensor"),
        (3, torch.ones(3), "op must be a name"),
    ],
)
def test_what_cannot_be_an_op_is_refused(op, inputs, message):
    with pytest.raises(ValueError, match=message):
        opgauge.check(op, inputs, torch.ones(3))


def test_an_outputs_gradient_has_the_outputs_own_type():
    def loss(x):
        return x.float().square().sum()

    [x] = drawn((8,), dtype=torch.bfloat16)
    assert opgauge.check(loss, x, 4 * x, backward=torch.tensor(2.0))
    assert not opgauge.check(loss, x, 2 * x, backward=torch.tensor(2.0))


def test_without_pytorch_the_message_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "opgauge.functions.arguments", raising=False)
    monkeypatch.setitem(sys.modules, "torch.utils._pytree", None)
    with pytest.raises(ValueError, match="pip install torch"):
        opgauge.expect(rms, [])
