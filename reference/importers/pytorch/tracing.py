"""Calling the user's function on tensors that hold no data, and saying why if that fails."""

import random
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch._subclasses import fake_tensor
from torch.utils._pytree import tree_leaves

from opgauge.reference.importers.pytorch.precision import as_result, name_of, working
from opgauge.reference.importers.pytorch.recorder import Recorder
from opgauge.reference.importers.pytorch.stand_ins import StandIns, modules_restored
from opgauge.reference.ir.expr import Expr
from opgauge.spec.dtypes import DTYPES
from opgauge.spec.errors import InvalidInput

_OURS = tuple(str(Path(__file__).parents[3] / folder) for folder in ("reference", "verifier"))
_PYTORCH = str(Path(torch.__file__).parent)


def traced(function: Callable[..., Any], arguments: Sequence[Any]) -> list[Expr]:
    try:
        with _no_draws():
            try:
                return _results(function, arguments, requires_grad=False)
            except RuntimeError as error:
                if "does not require grad" not in str(error):
                    raise
                # Not the first try, since a tensor that requires grad cannot be changed in place.
                return _results(function, arguments, requires_grad=True)
    except Exception as error:
        name = getattr(function, "__name__", type(function).__name__)
        frames = traceback.extract_tb(error.__traceback__)
        raise InvalidInput(
            f"cannot trace {name}: {_cause(error, frames)}{_line(frames)}"
        ) from error


def _results(
    function: Callable[..., Any], arguments: Sequence[Any], requires_grad: bool
) -> list[Expr]:
    recorder = Recorder()

    def passed(argument: Any) -> Any:
        if not isinstance(argument, Expr):
            return argument
        if argument.dtype not in DTYPES:
            raise InvalidInput(_unfit("takes", argument.dtype))
        tensor = recorder.holding(working(argument), getattr(torch, argument.dtype))
        return tensor.requires_grad_(requires_grad and tensor.is_floating_point())

    with torch.inference_mode(False), torch.enable_grad():
        given, stand_ins = [passed(each) for each in arguments], StandIns(recorder)
        with modules_restored(stand_ins.of), recorder.fakes, recorder, stand_ins:
            returned = function(*given)
    tensors = [each for each in tree_leaves(returned) if isinstance(each, torch.Tensor)]
    if not tensors:
        raise InvalidInput(f"it returns {type(returned).__name__}, which holds no PyTorch tensor")
    if unfit := [name_of(each.dtype) for each in tensors if name_of(each.dtype) not in DTYPES]:
        raise InvalidInput(_unfit("returns", unfit[0]))
    return [as_result(recorder.read(recorder.fake_of(each)), each.dtype) for each in tensors]


def _unfit(verb: str, dtype: str) -> str:
    return f"it {verb} a {dtype} tensor, and a kernel can be judged only in {', '.join(DTYPES)}"


@contextmanager
def _no_draws() -> Iterator[None]:
    """A number drawn outside PyTorch would be taken for a constant."""
    pythons, numpys = random.getstate(), np.random.get_state()
    try:
        yield
        if random.getstate() != pythons or not all(
            map(np.array_equal, np.random.get_state(), numpys)
        ):
            raise InvalidInput("it is random: it draws from Python's or NumPy's generator")
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)


def _cause(error: Exception, frames: traceback.StackSummary) -> str:
    if isinstance(error, InvalidInput):
        return str(error)
    if any("triton" in Path(frame.filename).parts for frame in frames):
        return "it launches a Triton kernel, and a reference must be made of PyTorch's own ops"
    if isinstance(error, fake_tensor.DynamicOutputShapeException):
        return (
            f"the shape that {error.func} gives depends on a tensor's values. "
            "Keep the shape, and mask with torch.where"
        )
    if isinstance(error, fake_tensor.DataDependentOutputException):
        return f"{error.func} makes a Python value of a tensor's values"
    return f"{type(error).__name__}: {error}".strip()


def _line(frames: traceback.StackSummary) -> str:
    """The innermost line that is the user's, or failing that of a library other than PyTorch."""
    outside = [each for each in frames if not each.filename.startswith((_PYTORCH, *_OURS))]
    outside = [each for each in outside if not each.filename.endswith("contextlib.py")]
    libraries = sysconfig.get_path("stdlib")
    own = [
        each
        for each in outside
        if not each.filename.startswith(libraries) and "site-packages" not in each.filename
    ]
    if not (candidates := own or outside):
        return ""
    frame = candidates[-1]
    return f" (at {frame.filename}:{frame.lineno}{f': {frame.line}' if frame.line else ''})"
