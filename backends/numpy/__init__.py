"""The `numpy` backend: every op in float32, written independently of the reference."""

import numpy as np

from opgauge.backends.interface import Backend, Device, Kernel
from opgauge.backends.numpy import elementwise, reductions
from opgauge.spec.errors import Unsupported
from opgauge.spec.formats import Conversions
from opgauge.spec.signature import Call


class NumpyBackend(Backend):
    device = Device(f"NumPy {np.__version__}", conversions=Conversions.ieee())

    def prepare(self, call: Call) -> Kernel:
        kernel = (elementwise.KERNELS | reductions.KERNELS).get(call.op.id)
        if kernel is None:
            raise Unsupported(f"there is no NumPy kernel for {call.op.name}")
        return lambda buffers: (
            None if call.is_empty else kernel(call, buffers.inputs, buffers.outputs)
        )
