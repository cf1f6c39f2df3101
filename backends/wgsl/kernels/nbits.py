"""The plan for MatMulNBits: by tiles, or for a few rows as products of a matrix and a vector."""

from opgauge.backends.interface import Device
from opgauge.backends.wgsl.kernels.matmul import Product
from opgauge.backends.wgsl.kernels.shader import BITS, Operand, Shader, Tuning
from opgauge.backends.wgsl.plan import Plan
from opgauge.spec.shapes import ceil_div, next_pow2
from opgauge.spec.signature import Call

_FEW_ROWS = 16
"""Up to here, reading the weights again for every few rows beats a tile that is mostly empty."""
_HELD_ROWS = 4
_LANE_RUNS = 3
"""With fewer, adding up the lanes' sums would take much of the time."""
_RUN = 16
"""The weights that one invocation loads at once. No block is shorter."""


def matmul_nbits(call: Call, device: Device) -> Plan:
    depth, columns, bits, block = (call.attrs[name] for name in ("K", "N", "bits", "block_size"))
    rows, blocks = call.outputs["Y"].size // columns, ceil_div(depth, block)
    is_few = rows <= _FEW_ROWS
    codings = [name for name in ("scales", "zero_points", "g_idx") if name in call.inputs]
    operands = {name: Operand.of(call, name) for name in codings} | {
        "A": Operand.of(call, "A", depth),
        "B": Operand("B", BITS, _RUN * bits // 32 if is_few else 1),
        "Y": Operand.of(call, "Y", columns),
    }
    params = {"blocks": blocks, "block_bits": block.bit_length() - 1}
    product = Product((), rows, depth, columns, operands, params)
    if "bias" in call.inputs:
        product = product.plus(Operand.of(call, "bias"), (columns,))
    if not is_few:
        return product.tiled("nbits_tiled.wgsl", call, device, b_transposed=True)
    held = 1 if device.is_software else min(rows, _HELD_ROWS)
    down = ceil_div(rows, held)
    tiles = down * ceil_div(columns, 4)
    wanted = next_pow2(ceil_div(depth, _LANE_RUNS * _RUN))
    lanes = max(64, min(wanted, Tuning.of(call, device).usual_size))
    only = Shader(call, device, product.operands, lanes).render(
        "nbits_vector.wgsl", tiles, {**product.sizes, "down": down, "tiles": tiles}, held=held
    )
    return Plan((only,))
