"""The `wgpu` backend: executes plans through wgpu-native."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import wgpu
from wgpu.backends.wgpu_native._ffi import lib

from opgauge.backends.interface import BackendSpec
from opgauge.backends.webgpu import probes
from opgauge.backends.webgpu.adapters import (
    choose,
    describe,
    list_adapters,
    open_device,
    subgroup_limits,
)
from opgauge.backends.webgpu.backend import WebGpuBackend
from opgauge.backends.wgsl.directives import fit_directives, rejection
from opgauge.backends.wgsl.plan import Pass, Slot, Storage, Uniform
from opgauge.backends.wgsl.zeroing import with_zeroing
from opgauge.spec.formats import Array

_USAGE = "STORAGE|UNIFORM|COPY_SRC|COPY_DST"
_IMPLIED = ("subgroups", "subgroup_id", "immediate_address_space")
"""wgpu has these without the directives, which browsers need, and rejects them."""


class WgpuBackend(WebGpuBackend):
    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        adapter = choose(spec.adapter)
        self.device = describe(adapter)
        self._gpu = open_device(adapter)
        self._pipelines: dict[str, wgpu.GPUComputePipeline] = {}
        self._buffers: dict[str, wgpu.GPUBuffer] = {}
        self._groups: dict[Hashable, wgpu.GPUBindGroup] = {}
        if "subgroups" in self.device.features:
            self.device.limits.update(subgroup_limits(adapter, probes.subgroup_size(self)))

    def compile(self, step: Pass) -> None:
        if step.pipeline_key in self._pipelines:
            return
        # Only a user's shader has origins. The bundled ones write before they read.
        source = with_zeroing(step) if step.origins else step.source
        source = fit_directives(source, self.device, _IMPLIED)
        try:
            module = self._gpu.create_shader_module(code=source)
            self._pipelines[step.pipeline_key] = self._gpu.create_compute_pipeline(
                layout=self._layout(step),
                compute={"module": module, "entry_point": step.entry, "constants": step.constants},
            )
        except wgpu.GPUError as error:
            message = re.sub(r"wgsl:(\d+)", lambda found: step.origin(int(found[1])), str(error))
            in_source = "CreateShaderModule" in message
            message = re.sub(r"^.*?In wgpu\w+\s*", "", message, flags=re.S)
            raise rejection(step, message, in_source) from None
        self._warm_up(step)

    def _layout(self, step: Pass) -> wgpu.GPUPipelineLayout:
        groups = []
        for group in step.groups:
            entries: list[Any] = [
                {"binding": number, "visibility": "COMPUTE", "buffer": {"type": binding.kind}}
                for number, binding in group.items()
            ]
            groups.append(self._gpu.create_bind_group_layout(entries=entries))
        return self._gpu.create_pipeline_layout(
            bind_group_layouts=groups, immediate_size=len(step.immediates)
        )

    def _warm_up(self, step: Pass) -> None:
        """Mesa compiles at the first dispatch, so make one that has no workgroups.

        It is indirect, because wgpu would leave out a direct one.
        """
        usage = "UNIFORM|STORAGE|INDIRECT"
        size = min(1 << 16, self.device.limits["maxUniformBufferBindingSize"])
        zeros = {n: self._gpu.create_buffer(size=size, usage=usage) for n in step.bindings}
        grid = self._gpu.create_buffer(size=12, usage=usage)
        encoder = self._gpu.create_command_encoder()
        # A binding may need more than `size`. The pipeline is then compiled when it first runs.
        with suppress(wgpu.GPUValidationError):
            compute = encoder.begin_compute_pass()
            self._bind(compute, step, zeros)
            compute.dispatch_workgroups_indirect(grid, 0)
            compute.end()
            self._gpu.queue.submit([encoder.finish()])
            self._gpu.queue.on_submitted_work_done_sync()

    @cached_property
    def uncapped_adapter(self) -> str:
        for position, adapter in enumerate(list_adapters()):
            if adapter is self._gpu.adapter:
                continue
            with suppress(RuntimeError):  # Some adapters are listed and cannot make a device.
                if WgpuBackend(BackendSpec("wgpu", str(position))).loop_cap is None:
                    return f"--adapter {position}, {describe(adapter).name}"
        return super().uncapped_adapter

    def allocate(self, name: str, size: int) -> None:
        self._buffers[name] = self._gpu.create_buffer(size=size, usage=_USAGE)

    def write(self, name: str, offset: int, bits: Array) -> None:
        self._gpu.queue.write_buffer(self._buffers[name], offset, bits)
        if offset:
            self.read(name, 0, 4)  # Waits, so that the staging buffers of a large tensor are freed.

    def copy(self, source: str, target: str, piece: slice) -> None:
        encoder, at = self._gpu.create_command_encoder(), piece.start
        held = self._buffers
        encoder.copy_buffer_to_buffer(held[source], at, held[target], at, piece.stop - at)
        self._gpu.queue.submit([encoder.finish()])

    def dispatch(self, passes: Sequence[Pass], timed: bool = False) -> float:
        encoder = self._gpu.create_command_encoder()
        queries = self._gpu.create_query_set(type="timestamp", count=2) if timed else None
        writes: Any = {
            "query_set": queries,
            "beginning_of_pass_write_index": 0,
            "end_of_pass_write_index": 1,
        }
        compute = encoder.begin_compute_pass(timestamp_writes=writes if timed else None)
        for step in passes:
            resources = {slot: self._resource(each) for slot, each in step.bindings.items()}
            self._bind(compute, step, resources)
            compute.dispatch_workgroups(*step.grid)
        compute.end()
        if queries is None:
            self._gpu.queue.submit([encoder.finish()])
            return 0
        resolved = self._gpu.create_buffer(size=16, usage="QUERY_RESOLVE|COPY_SRC")
        encoder.resolve_query_set(queries, 0, 2, resolved, 0)
        self._gpu.queue.submit([encoder.finish()])
        start, end = np.frombuffer(self._gpu.queue.read_buffer(resolved), np.uint64).tolist()
        # Timestamps count ticks, and wgpu-py has no call of its own for a tick's nanoseconds.
        queue: Any = self._gpu.queue
        return float((end - start) * lib.wgpuQueueGetTimestampPeriod(queue._internal) * 1e-9)

    def read(self, name: str, offset: int, size: int) -> Array:
        data = self._gpu.queue.read_buffer(self._buffers[name], offset, size)
        return np.frombuffer(data, np.uint8)

    def release(self) -> None:
        self._groups.clear()
        while self._buffers:
            self._buffers.popitem()[1].destroy()

    def _bind(
        self, compute: wgpu.GPUComputePassEncoder, step: Pass, resources: dict[Slot, wgpu.GPUBuffer]
    ) -> None:
        pipeline = self._pipelines[step.pipeline_key]
        compute.set_pipeline(pipeline)
        if step.immediates:
            native: Any = compute
            native.set_immediates(0, step.immediates, 0, len(step.immediates))
        for group, bindings in enumerate(step.groups):
            entries: list[Any] = [
                {"binding": number, "resource": _part(resources[group, number], binding)}
                for number, binding in bindings.items()
            ]
            key = (pipeline, group, *(tuple(each["resource"].values()) for each in entries))
            if key not in self._groups:
                layout = pipeline.get_bind_group_layout(group)
                self._groups[key] = self._gpu.create_bind_group(layout=layout, entries=entries)
            compute.set_bind_group(group, self._groups[key])

    def _resource(self, binding: Storage | Uniform) -> wgpu.GPUBuffer:
        if isinstance(binding, Storage):
            return self._buffers[binding.buffer]
        if (key := binding.data.hex()) not in self._buffers:
            usage = "UNIFORM|STORAGE"
            self._buffers[key] = self._gpu.create_buffer_with_data(data=binding.data, usage=usage)
        return self._buffers[key]


def _part(buffer: wgpu.GPUBuffer, binding: Storage | Uniform) -> dict[str, Any]:
    size = binding.bound_size if isinstance(binding, Storage) else None
    return {"buffer": buffer, "offset": 0, "size": size or buffer.size}
