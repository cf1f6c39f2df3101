"""The `browser` backend: executes plans in headless Chromium, through Playwright."""

import shutil
import sys
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np
from playwright.sync_api import Browser, BrowserType, Error, sync_playwright

from opgauge.backends.interface import BackendSpec, Device
from opgauge.backends.webgpu.adapters import describe, list_adapters
from opgauge.backends.webgpu.backend import WebGpuBackend
from opgauge.backends.webgpu.courier import Courier
from opgauge.backends.wgsl.directives import fit_directives, rejection
from opgauge.backends.wgsl.plan import Pass, Storage, Uniform
from opgauge.spec.errors import Unavailable
from opgauge.spec.formats import Array

_EXECUTABLES = ("chromium", "chromium-browser", "google-chrome", "chrome")
_CHANNELS = (None, "chrome", "msedge")
"""Playwright's own Chromium, and the browsers whose usual place on each platform it knows."""
_OLDEST_VERSION = 140
_ADAPTER_SECONDS = 20
"""Given a Vulkan driver that it cannot use, Chromium may never answer."""
_LONGEST_TEXT = 1 << 17
"""In bytes. Up to this, base64 is quicker than a request to the courier."""
_VULKAN_FLAGS = [
    "--enable-features=Vulkan",
    "--use-angle=vulkan",
    "--disable-vulkan-surface",
    "--enable-dawn-features=vulkan_enable_f16_on_nvidia",
]
"""On Linux, Chromium keeps Vulkan off, wants a display, and hides NVIDIA's float16."""


def gpu_flags() -> list[str]:
    """A headless browser leaves the GPU alone unless asked. Empty on a machine that has none."""
    if all(describe(adapter).is_software for adapter in list_adapters()):
        return []
    return ["--enable-gpu", *(_VULKAN_FLAGS if sys.platform == "linux" else ())]


def launch(chromium: BrowserType, flags: Sequence[str] = ()) -> Browser:
    """The first browser that starts and is new enough, beginning with those on PATH."""
    on_path = dict.fromkeys(filter(None, map(shutil.which, _EXECUTABLES)))
    problems, args = [], ["--enable-unsafe-webgpu", *flags]
    for path, channel in [(path, None) for path in on_path] + [(None, c) for c in _CHANNELS]:
        try:
            browser = chromium.launch(executable_path=path, channel=channel, args=args)
        except Error as error:
            problems.append(error.message.splitlines()[0])
            continue
        if int(browser.version.partition(".")[0]) >= _OLDEST_VERSION:
            return browser
        problems.append(f"{path or channel or 'Chromium'} is version {browser.version}")
        browser.close()
    hint = (
        f"install Chrome, Edge or Chromium {_OLDEST_VERSION} or later, "
        "or run `playwright install chromium`"
    )
    raise Unavailable("\n  ".join([hint, *problems]))


class BrowserBackend(WebGpuBackend):
    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        self._playwright, self._courier = sync_playwright().start(), Courier()
        try:
            found = self._start()
        except Unavailable:
            self._playwright.stop()
            self._courier.close()
            raise
        software, features = bool(found["software"]), frozenset(found["features"])
        name = f"{found['name']} [Chromium {self._browser.version}{', software' * software}]"
        self.device = Device(name, True, features, found["limits"], software)
        self._keys: dict[str, int] = {}

    def _start(self) -> Any:
        """On the GPU if Chromium takes it, and otherwise on SwiftShader, as the name then says."""
        for flags in dict.fromkeys([tuple(gpu_flags()), ()]):
            self._browser = launch(self._playwright.chromium, flags)
            self._page = self._browser.new_page()
            self._page.goto(self._courier.url)
            if found := self._call("start", _ADAPTER_SECONDS):
                return found
            self._browser.close()
        raise Unavailable(f"Chromium {self._browser.version} offers no WebGPU adapter")

    def compile(self, step: Pass) -> None:
        if step.pipeline_key in self._keys:
            return
        source, key = fit_directives(step.source, self.device), len(self._keys)
        kinds = [[[n, each.kind] for n, each in group.items()] for group in step.groups]
        layout = {"kinds": kinds, "immediateSize": len(step.immediates)}
        if errors := self._call("compile", key, source, step.entry, step.constants, layout):
            lines = [
                f"{step.origin(n)}:{column}: {text}" if n else text for n, column, text in errors
            ]
            raise rejection(step, "\n".join(lines), in_source=bool(errors[0][0]))
        self._keys[step.pipeline_key] = key

    def allocate(self, name: str, size: int) -> None:
        self._call("allocate", name, size)

    def write(self, name: str, offset: int, bits: Array) -> None:
        if bits.nbytes <= _LONGEST_TEXT:
            self._call("write", name, offset, b64encode(bits.data).decode())
        else:
            self._courier.parcel = bits.data.cast("B")
            self._call("write", name, offset, None)

    def dispatch(self, passes: Sequence[Pass], timed: bool = False) -> float:
        described = [
            {
                "key": self._keys[step.pipeline_key],
                "groups": [[[n, _describe(each)] for n, each in g.items()] for g in step.groups],
                "immediates": b64encode(step.immediates).decode(),
                "grid": list(step.grid),
            }
            for step in passes
        ]
        return float(self._call("dispatch", described, timed))

    def read(self, name: str, offset: int, size: int) -> Array:
        text = self._call("read", name, offset, size, size <= _LONGEST_TEXT)
        return np.frombuffer(self._courier.parcel if text is None else b64decode(text), np.uint8)

    def release(self) -> None:
        self._call("release")

    def close(self) -> None:
        self._browser.close()
        self._playwright.stop()
        self._courier.close()

    def _call(self, method: str, *args: Any) -> Any:
        return self._page.evaluate(
            "([method, args]) => opgauge[method](...args)", [method, [*args]]
        )


def _describe(binding: Storage | Uniform) -> dict[str, Any]:
    if isinstance(binding, Storage):
        return {"buffer": binding.buffer, "size": binding.bound_size}
    return {"data": b64encode(binding.data).decode()}
