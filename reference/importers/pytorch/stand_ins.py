"""Keeping the user's own tensors and modules out of a trace, and every device but one.

PyTorch picks some ATen ops by device. Tracing on the host alone gives the same graph everywhere.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from opgauge.reference.importers.pytorch.attention import attention
from opgauge.reference.importers.pytorch.recorder import Recorder
from opgauge.spec.errors import InvalidInput

_EXPORTS = {
    torch.Tensor.numpy: "it hands a tensor to NumPy",
    torch.Tensor.__array__: "it hands a tensor to NumPy",
    torch.Tensor.__dlpack__: "it hands a tensor to another library",
    torch.Tensor.data_ptr: "it takes a tensor's address, as the launch of a kernel does",
}


class StandIns(TorchFunctionMode):
    """Acts before autograd does, so that no gradient reaches one of the user's tensors."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.of = recorder.fake_of

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _EXPORTS:
            raise InvalidInput(f"{_EXPORTS[func]}. A reference must be made of PyTorch's own ops")
        args, kwargs = tree_map_only(torch.Tensor, self.of, (args, kwargs or {}))
        if func is torch.Tensor.cuda:
            return args[0]
        if func is torch.Tensor.to and args[1:] and isinstance(args[1], str | int | torch.device):
            args = (args[0], "cpu", *args[2:])
        if kwargs.get("device") is not None:
            kwargs["device"] = "cpu"
        if func is torch.nn.functional.scaled_dot_product_attention:
            func = attention
        return func(*args, **kwargs)


@contextmanager
def modules_restored(stand_in: Callable[[torch.Tensor], torch.Tensor]) -> Iterator[None]:
    """Whatever a module that is called inside assigns to itself is undone afterwards."""
    saved: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}

    def enter(module: torch.nn.Module, args: Any) -> None:
        for each in module.modules():
            for state in (vars(each), each._buffers, each._parameters):
                saved.setdefault(id(state), (state, dict(state)))
            # A custom autograd function gets its arguments without passing through `StandIns`.
            each._parameters.update(tree_map_only(torch.Tensor, stand_in, dict(each._parameters)))

    try:
        with register_module_forward_pre_hook(enter):
            yield
    finally:
        for state, before in saved.values():
            # One that `functional_call` had put there is gone already.
            before |= {k: state.get(k) for k in before if isinstance(before[k], FakeTensor)}
            state.clear()
            state.update(before)
