"""PyTorch and onnx are imported only by whoever uses them."""

from collections.abc import Iterator
from contextlib import contextmanager

from opgauge.spec.errors import InvalidInput

_USES = {"torch": "a function as the op, or a gradient,", "onnx": "an ONNX model as the op"}


@contextmanager
def needing(package: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] != package:
            raise
        raise InvalidInput(f"{_USES[package]} needs {package}: pip install {package}") from None
