"""`opgauge devices`"""

from opgauge.spec.errors import Unavailable


def devices() -> None:
    """List the WebGPU adapters, the default one first."""
    from opgauge.backends.webgpu.adapters import NO_ADAPTER, describe, list_adapters

    found = [describe(adapter) for adapter in list_adapters()]
    if not found:
        raise Unavailable(NO_ADAPTER)
    for position, device in enumerate(found):
        features = sorted(device.features & {"shader-f16", "subgroups", "timestamp-query"})
        binding = device.limits["maxStorageBufferBindingSize"] / 2**20
        print(f"{position}: {device.name}")
        print(f"   features: {', '.join(features) or 'none'}; largest binding: {binding:,.0f} MiB")
