"""The `wgpu` backend: executes plans through wgpu-native."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import wgpu

from opgauge.backends.interface import BackendSpec
from opgauge.backends.webgpu.adapters import choose, describe
from opgauge.backends.webgpu.backend import WebGpuBackend
from opgauge.backends.webgpu.plan import Pass, Storage, Uniform
from opgauge.spec.formats import Array

_STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST


class WgpuBackend(WebGpuBackend):
    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        adapter = choose(spec.adapter)
        self.device = describe(adapter)
        features = adapter.features & {"shader-f16", "subgroup"}
        self._gpu = adapter.request_device_sync(required_features=sorted(features))
        self._pipelines: dict[str, wgpu.GPUComputePipeline] = {}
        self._buffers: dict[str, wgpu.GPUBuffer] = {}

    def compile(self, step: Pass) -> None:
        if step.pipeline_key in self._pipelines:
            return
        # wgpu has subgroups without the directive, which browsers need, and rejects it.
        source = re.sub(r"enable\s+subgroups\s*;", "", step.source)
        entries: list[Any] = [
            {"binding": number, "visibility": "COMPUTE", "buffer": {"type": binding.kind}}
            for number, binding in step.bindings.items()
        ]
        group = self._gpu.create_bind_group_layout(entries=entries)
        module = self._gpu.create_shader_module(code=source)
        self._pipelines[step.pipeline_key] = self._gpu.create_compute_pipeline(
            layout=self._gpu.create_pipeline_layout(bind_group_layouts=[group]),
            compute={"module": module, "entry_point": step.entry, "constants": step.constants},
        )

    def allocate(self, name: str, size: int) -> None:
        self._buffers[name] = self._gpu.create_buffer(size=size, usage=_STORAGE)

    def write(self, name: str, offset: int, bits: Array) -> None:
        self._gpu.queue.write_buffer(self._buffers[name], offset, bits)
        if offset:
            self.read(name, 0, 4)  # Waits, so that the staging buffers of a large tensor are freed.

    def dispatch(self, passes: Sequence[Pass]) -> None:
        encoder = self._gpu.create_command_encoder()
        for step in passes:
            pipeline = self._pipelines[step.pipeline_key]
            entries: list[Any] = [
                {"binding": number, "resource": self._resource(binding)}
                for number, binding in step.bindings.items()
            ]
            layout = pipeline.get_bind_group_layout(0)
            compute = encoder.begin_compute_pass()
            compute.set_pipeline(pipeline)
            compute.set_bind_group(0, self._gpu.create_bind_group(layout=layout, entries=entries))
            compute.dispatch_workgroups(*step.grid)
            compute.end()
        self._gpu.queue.submit([encoder.finish()])

    def read(self, name: str, offset: int, size: int) -> Array:
        data = self._gpu.queue.read_buffer(self._buffers[name], offset, size)
        return np.frombuffer(data, np.uint16)

    def release(self) -> None:
        while self._buffers:
            self._buffers.popitem()[1].destroy()

    def _resource(self, binding: Storage | Uniform) -> wgpu.GPUBuffer:
        if isinstance(binding, Storage):
            return self._buffers[binding.buffer]
        return self._gpu.create_buffer_with_data(data=binding.data, usage="UNIFORM|STORAGE")
