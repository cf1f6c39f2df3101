"""Judges right and wrong PyTorch kernels against their references, and counts the wrong verdicts.

python benchmarks/functions.py [cpu|cuda] [WORKLOAD...]

None of these workloads was used to set the limits of the noise test. The rule for the gradient of
fused attention comes from `attention-dQ`.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

import opgauge

Kernel = Callable[..., Tensor]
DEVICE = sys.argv[1] if sys.argv[1:] else "cpu"
N = 1024 if DEVICE == "cuda" else 128
DATA = {
    "normal": torch.randn,
    "uniform": lambda shape: torch.rand(shape) * 2 - 0.5,
    "quantised": lambda shape: torch.randint(-7, 8, shape) * 0.17,
    "heavy tails": lambda shape: torch.randn(shape) * torch.randn(shape).mul(0.6).exp() / 2,
}


@dataclass
class Workload:
    reference: Kernel
    shapes: list[tuple[int, ...]]
    bug: Kernel
    others: dict[str, Kernel] = field(default_factory=dict)
    """Right kernels, besides the reference run in three ways."""


def widened(kernel: Kernel, gain: float = 1.0) -> Kernel:
    return lambda *xs: (kernel(*(x.float() for x in xs)) * gain).to(xs[0].dtype)


def gradient(kernel: Kernel, wanted: int) -> Kernel:
    """Its last input is the gradient of the kernel's output."""

    def backward(*xs: Tensor) -> Tensor:
        inputs = [x.detach().requires_grad_(n == wanted) for n, x in enumerate(xs[:-1])]
        return torch.autograd.grad(kernel(*inputs), inputs[wanted], xs[-1])[0]

    return backward


def attention(q: Tensor, k: Tensor, v: Tensor, cap: float = 0, shift: int = 1) -> Tensor:
    scores = q @ k.mT * q.shape[-1] ** -0.5
    scores = (scores / cap).tanh() * cap if cap else scores
    mask = torch.full_like(scores, torch.finfo(q.dtype).min).triu(shift)
    return (scores + mask).softmax(-1, dtype=torch.float32).to(q.dtype) @ v


def grouped(q: Tensor, k: Tensor, v: Tensor, shift: int = 1) -> Tensor:
    return attention(q, *(x.repeat_interleave(4, 1) for x in (k, v)), shift=shift)


def rms_norm(x: Tensor, weight: Tensor, epsilon: float = 1e-6) -> Tensor:
    wide = x.float()
    return weight * (wide * (wide.square().mean(-1, keepdim=True) + epsilon).rsqrt()).to(x.dtype)


def cross_entropy(logits: Tensor, smoothing: float = 0.0) -> Tensor:
    targets = torch.arange(len(logits), device=logits.device) * 37 % logits.shape[1]
    return F.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)


def causal_conv(x: Tensor, weight: Tensor, bias: Tensor, mode: str = "constant") -> Tensor:
    return F.silu(F.conv1d(F.pad(x, (3, 0), mode), weight, bias, groups=len(weight)))


def conv_block(x: Tensor, weight: Tensor, epsilon: float = 1e-5) -> Tensor:
    features = F.conv2d(x, weight * 0.1, stride=2, padding=1)
    return F.batch_norm(features, None, None, training=True, eps=epsilon).tanh()


def geglu(x: Tensor, up: Tensor, bias: Tensor, down: Tensor, form: str = "tanh") -> Tensor:
    value, gate = F.linear(x, up * N**-0.5, bias).chunk(2, -1)
    return F.linear(value * F.gelu(gate, approximate=form), down * N**-0.5)


def rotary(x: Tensor, base: float = 10000.0) -> Tensor:
    places, pairs = (torch.arange(n, device=x.device).float() for n in (x.shape[-2], 32))
    angles = (places[:, None] * base ** (-pairs / 32)).repeat(1, 2)
    turned = torch.cat([-x[..., 32:], x[..., :32]], -1)
    return x * angles.cos().to(x.dtype) + turned * angles.sin().to(x.dtype)


def linear_attention(q: Tensor, k: Tensor, v: Tensor, first: int = 0) -> Tensor:
    q, k = F.elu(q) + 1, F.elu(k[..., first:, :]) + 1
    return q @ (k.mT @ v[..., first:, :] / N) / (q @ k.mean(-2)[..., None])


def workloads() -> dict[str, Workload]:
    heads, fused = [(2, 4, N, 64)] * 3, partial(F.scaled_dot_product_attention, is_causal=True)
    return {
        "attention": Workload(attention, heads, partial(attention, shift=2), {"fused": fused}),
        "capped": Workload(partial(attention, cap=5), heads, partial(attention, cap=5.5)),
        "attention-dQ": Workload(
            gradient(attention, 0),
            [*heads, heads[0]],
            gradient(partial(attention, shift=2), 0),
            {"fused": gradient(fused, 0)},
        ),
        "rms-dW": Workload(
            gradient(rms_norm, 1),
            [(4 * N, N), (N,), (4 * N, N)],
            gradient(partial(rms_norm, epsilon=0.02), 1),
            {"fused": gradient(lambda x, w: F.rms_norm(x, (N,), w, 1e-6), 1)},
        ),
        "loss-dX": Workload(
            gradient(cross_entropy, 0),
            [(64, 31 * N), (64,)],
            gradient(partial(cross_entropy, smoothing=0.02), 0),
        ),
        "causal-conv": Workload(
            causal_conv, [(2, 96, N), (96, 1, 4), (96,)], partial(causal_conv, mode="replicate")
        ),
        "conv-block": Workload(
            conv_block, [(8, 16, 33, 33), (24, 16, 3, 3)], partial(conv_block, epsilon=1e-2)
        ),
        "conv-block-dW": Workload(
            gradient(conv_block, 1),
            [(8, 16, 33, 33), (24, 16, 3, 3), (8, 24, 17, 17)],
            gradient(partial(conv_block, epsilon=5e-2), 1),
        ),
        "geglu": Workload(
            geglu, [(200, N), (4 * N, N), (4 * N,), (N, 2 * N)], partial(geglu, form="none")
        ),
        "rotary": Workload(rotary, heads[:1], partial(rotary, base=10010.0)),
        "linear-attention": Workload(linear_attention, heads, partial(linear_attention, first=1)),
        "grouped-dV": Workload(
            gradient(grouped, 2),
            [(1, 8, N, 64), (1, 2, N, 64), (1, 2, N, 64), (1, 8, N, 64)],
            gradient(partial(grouped, shift=2), 2),
            {"fused": gradient(partial(fused, enable_gqa=True), 2)},
        ),
        "grouped-dK": Workload(
            gradient(grouped, 1),
            [(1, 8, N, 64), (1, 2, N, 64), (1, 2, N, 64), (1, 8, N, 64)],
            gradient(partial(grouped, shift=2), 1),
            {"fused": gradient(partial(fused, enable_gqa=True), 1)},
        ),
        "geglu-dX": Workload(
            gradient(geglu, 0),
            [(200, N), (4 * N, N), (4 * N,), (N, 2 * N), (200, N)],
            gradient(lambda x, up, bias, down: geglu(x, up, 0.9 * bias, down), 0),
        ),
        "scan": Workload(
            lambda x, g: (x * g.sigmoid()).float().cumsum(-1).to(x.dtype),
            [(64, 8 * N)] * 2,
            lambda x, g: (x * g.sigmoid()).cumsum(-1) - x * g.sigmoid(),
        ),
    }


def verdicts(name: str, workload: Workload) -> Iterator[tuple[str, str]]:
    reference = workload.reference
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        right = {"eager": reference, "in float32": widened(reference), **workload.others}
        if DEVICE == "cuda" and "-d" not in name:
            torch.compiler.reset()
            right["compiled"] = torch.compile(reference)
        gain = 1 + max(torch.finfo(dtype).eps, 1e-4)
        wrong = {"its bug": widened(workload.bug), "a gain": widened(reference, gain)}
        for data, draw in DATA.items():
            torch.manual_seed(1)
            inputs = [draw(shape).to(DEVICE, dtype) for shape in workload.shapes]
            for label, kernel in (right | wrong if data == "normal" else right).items():
                verdict = opgauge.check(reference, inputs, kernel(*inputs))
                kind, status = "right" if label in right else "wrong", str(verdict.status)
                if any("widened" in note for note in verdict.outputs[0].notes):
                    status += " beside eager"
                if (kind, status) not in (("right", "pass"), ("wrong", "fail")):
                    print(f"{name}, {dtype}, {data}, {label}: {verdict}", flush=True)
                yield kind, status


def main() -> None:
    torch.backends.cudnn.allow_tf32 = False
    chosen = {name: each for name, each in workloads().items() if name in (sys.argv[2:] or [name])}
    counts = Counter(found for name, each in chosen.items() for found in verdicts(name, each))
    for (kind, status), count in sorted(counts.items()):
        print(f"{kind} kernels: {count} {status}")


if __name__ == "__main__":
    main()
