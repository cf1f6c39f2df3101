"""Keeping the user's own tensors and modules out of a trace, and every device but one.

PyTorch picks some ATen ops by device. Tracing on the host alone gives the same graph everywhere.
"""

import threading
import warnings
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


class NeedsCuda(Exception):
    """The function uses CUDA's autocast, which acts only on tensors that seem to be there."""


class StandIns(TorchFunctionMode):
    """Acts before autograd does, so that no gradient reaches one of the user's tensors."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _EXPORTS:
            raise InvalidInput(f"{_EXPORTS[func]}. A reference must be made of PyTorch's own ops")
        device = self._recorder.device
        if device == "cpu" and torch.is_autocast_enabled("cuda") and torch.cuda.is_available():
            raise NeedsCuda
        args, kwargs = tree_map_only(torch.Tensor, self._recorder.fake_of, (args, kwargs or {}))
        if func in (torch.Tensor.cuda, torch.Tensor.cpu):
            return args[0]
        if func is torch.Tensor.to and args[1:] and isinstance(args[1], str | int | torch.device):
            args = (args[0], device, *args[2:])
        if kwargs.get("device") is not None:
            kwargs["device"] = device
        if func is torch.nn.functional.scaled_dot_product_attention:
            func = attention
        return func(*args, **kwargs)


@contextmanager
def modules_restored(function: Callable[..., Any], recorder: Recorder) -> Iterator[None]:
    """Whatever the modules that `function` calls assign to themselves is undone afterwards."""
    saved: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}
    tracer = threading.current_thread()

    def enter(module: object, args: Any = ()) -> None:
        if not isinstance(module, torch.nn.Module) or threading.current_thread() is not tracer:
            return
        for each in module.modules():
            if id(vars(each)) in saved or isinstance(each, torch.jit.ScriptModule):
                continue
            for state in (vars(each), each._buffers, each._parameters):
                saved[id(state)] = state, dict(state)
            # A custom autograd function gets its arguments without passing through `StandIns`.
            each._parameters.update(tree_map_only(torch.Tensor, recorder.fake_of, each._parameters))

    try:
        with register_module_forward_pre_hook(enter), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Using `torch.compile.* global hooks")
            enter(getattr(function, "__self__", None))  # A method is called without hooks.
            yield
    finally:
        for state, before in saved.values():
            # A stand-in that `functional_call` had put there has been taken out again.
            state.update(
                {k: each for k, each in before.items() if not isinstance(each, FakeTensor)}
            )
            for added in state.keys() - before.keys():
                del state[added]
