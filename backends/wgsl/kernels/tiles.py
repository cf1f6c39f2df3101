"""The tile that a product takes, and how many workgroups share the terms of each."""

from dataclasses import dataclass
from itertools import product

from opgauge.backends.interface import Device
from opgauge.spec.shapes import ceil_div

_MULTIPROCESSORS = 132
"""WebGPU does not tell them, so this and the rates below are those of an NVIDIA H100."""
_PASS_SECONDS = 3e-6
_BYTES_PER_SECOND = 3e12
_MOST_SPLITS = 32


@dataclass(frozen=True)
class Side:
    lanes: int
    blocks: int
    """Of four rows or columns, for each lane."""

    @property
    def extent(self) -> int:
        return 4 * self.blocks * self.lanes


@dataclass(frozen=True)
class Tile:
    rows: Side
    columns: Side
    depth: int
    rate: float = 1.0
    """The multiplications of one multiprocessor in a second, if it is busy."""
    busy: float = 1.0
    """The workgroups that keep it so."""

    @property
    def lanes(self) -> int:
        return self.rows.lanes * self.columns.lanes

    @property
    def gap(self) -> int:
        """In quads, after each line of workgroup memory that is stored one element at a time."""
        return 32 // self.depth

    @property
    def nbytes(self) -> int:
        return 4 * self.depth * (self.rows.extent + self.columns.extent + 8 * self.gap)

    def loads(self, side: Side) -> int:
        """The quads that each lane brings into that side's part of workgroup memory."""
        return side.extent * self.depth // (4 * self.lanes)


LARGEST = Tile(Side(16, 2), Side(16, 2), 32, 160e9)
_TILES = (
    LARGEST,
    Tile(Side(8, 2), Side(16, 2), 16, 147e9, 1.5),
    Tile(Side(16, 1), Side(16, 1), 16, 125e9, 1.75),
    Tile(Side(8, 1), Side(16, 1), 16, 114e9, 2.5),
)
_FEW_TERMS = 256
"""A software adapter takes longer to compile a deep tile than to multiply so few."""


@dataclass(frozen=True)
class Tiling:
    tile: Tile
    matrices: int
    down: int
    across: int
    splits: int
    share: int
    """The terms that one workgroup takes."""

    @classmethod
    def of(cls, matrices: int, rows: int, depth: int, columns: int, device: Device) -> "Tiling":
        """The one that should be quickest."""

        def by(tile: Tile, splits: int) -> Tiling:
            down, across = ceil_div(rows, tile.rows.extent), ceil_div(columns, tile.columns.extent)
            share = tile.depth * ceil_div(depth or 1, splits * tile.depth)
            return cls(tile, matrices, down, across, ceil_div(depth or 1, share), share)

        if device.is_software:
            return by(Tile(Side(4, 1), Side(4, 1), 4 if depth <= _FEW_TERMS else 16), 1)
        room = device.limits["maxComputeWorkgroupStorageSize"]
        # The sums of all the splits lie in one buffer.
        fitting = device.largest_binding // (16 * matrices * rows * ceil_div(columns, 4) or 1)
        splits = range(1, max(1, min(fitting, _MOST_SPLITS)) + 1)
        choices = product([t for t in _TILES if t.nbytes <= room], splits)
        return min((by(*choice) for choice in choices), key=lambda each: each.seconds)

    @property
    def tiles(self) -> int:
        return self.matrices * self.down * self.across

    @property
    def seconds(self) -> float:
        tile, workgroups = self.tile, self.tiles * self.splits
        outputs = tile.rows.extent * tile.columns.extent
        turns = max(ceil_div(workgroups, _MULTIPROCESSORS), tile.busy)
        adding = _PASS_SECONDS + 8 * workgroups * outputs / _BYTES_PER_SECOND
        return turns * outputs * (self.share + tile.depth) / tile.rate + adding * (self.splits > 1)
