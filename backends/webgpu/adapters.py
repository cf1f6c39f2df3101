"""Listing the adapters that wgpu offers, and choosing one."""

import os
import sys
import tempfile
from functools import cache

import wgpu
from pydantic.alias_generators import to_camel

from opgauge.backends.interface import Device
from opgauge.spec.errors import Unavailable

_KINDS = {
    "DiscreteGPU": "discrete GPU",
    "IntegratedGPU": "integrated GPU",
    "VirtualGPU": "virtual GPU",
    "Unknown": "unknown kind",
    "CPU": "software",
}
_FEATURE_NAMES = {"subgroup": "subgroups"}

_DRIVER_HINTS = {
    "darwin": "It needs a Mac with Metal, which a virtual machine may lack.",
    "win32": "Install your GPU's driver, for Direct3D 12 or Vulkan.",
    "linux": (
        "Install your GPU's Vulkan driver or, to run on the CPU, "
        "Mesa's: `apt-get install mesa-vulkan-drivers` on Debian and Ubuntu, "
        "`dnf install mesa-vulkan-drivers` on Fedora."
    ),
}
NO_ADAPTER = f"no WebGPU adapter was found. {_DRIVER_HINTS.get(sys.platform, '')}"


@cache
def list_adapters() -> list[wgpu.GPUAdapter]:
    """Best first: hardware before software, and OpenGL last among equals.

    A process must list them only once. Listing takes wgpu's one EGL context without the lock of
    any earlier adapter, and a device's polling thread that wants it then aborts with BadAccess.
    """
    os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())  # Mesa complains without it.

    def rank(adapter: wgpu.GPUAdapter) -> tuple[int, bool]:
        info = adapter.info
        return list(_KINDS).index(info["adapter_type"]), info["backend_type"] == "OpenGL"

    return sorted(wgpu.gpu.enumerate_adapters_sync(), key=rank)


def describe(adapter: wgpu.GPUAdapter) -> Device:
    info = adapter.info
    details = (info["backend_type"], info["description"], _KINDS[info["adapter_type"]])
    return Device(
        f"{info['device']} [{', '.join(filter(None, details))}]",
        is_gpu=True,
        is_software=info["adapter_type"] == "CPU",
        features=frozenset(_FEATURE_NAMES.get(name, name) for name in adapter.features),
        limits={to_camel(name.replace("-", "_")): n for name, n in adapter.limits.items()},
    )


def choose(wanted: str | None) -> wgpu.GPUAdapter:
    """The adapter at this position in the list, or the best whose name contains this text."""
    adapters = list_adapters()
    if not adapters:
        raise Unavailable(NO_ADAPTER)
    names = [describe(adapter).name for adapter in adapters]
    for position, name in enumerate(names):
        by_position = wanted is not None and len(wanted) == 1 and wanted.isdecimal()
        if wanted == str(position) if by_position else (wanted or "").lower() in name.lower():
            return adapters[position]
    listing = "".join(f"\n  {position}: {name}" for position, name in enumerate(names))
    raise Unavailable(f"no adapter matches {wanted!r}. There are:{listing}")
