"""What a forked worker starts with. None of it may open a device or start a thread."""

import inspect
import re

import pytest  # noqa: F401  A worker imports the main script again.
from wgpu.backends.wgpu_native import _api, _helpers

import opgauge.backends.numpy
import opgauge.backends.python.function
import opgauge.backends.webgpu.native
import opgauge.run.serve  # noqa: F401

# cffi takes 13 ms over each C type the first time that it is named, and a worker names about 40.
for module in (_api, _helpers):
    for name in re.findall(r'"(\w+ ?(?:\*|\[\]))"', inspect.getsource(module)):
        _api.ffi.typeof(name)
