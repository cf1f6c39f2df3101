// From a picture's rows and columns to the tensor's own indices.

const product = (numbers) => numbers.reduce((a, b) => a * b, 1);

/** One direction of a picture: some of the tensor's axes, flattened and cut into cells. */
class Axis {
  constructor(extents, cells, step) {
    this.extents = extents;
    this.length = product(extents);
    this.cells = cells;
    this.step = step ?? this.length / cells;
  }

  start(cell) {
    return cell < this.cells ? Math.floor(cell * this.step) : this.length;
  }

  size(cell) {
    return this.start(cell + 1) - this.start(cell);
  }

  cellAt(position) {
    return Math.min(Math.ceil((position + 1) / this.step) - 1, this.cells - 1);
  }

  index(position) {
    return this.extents.map(
      (extent, axis) => Math.floor(position / product(this.extents.slice(axis + 1))) % extent,
    );
  }

  position(index) {
    return index.reduce((position, each, axis) => position * this.extents[axis] + each, 0);
  }

  /** Positions with round indices. An inner axis gets ticks only if every outer index has one. */
  ticks(most) {
    let [ticks, stride] = [[0], this.length];
    for (const extent of this.extents) {
      stride /= extent;
      const room = Math.floor(most / ticks.length);
      const step = 2 ** Math.max(0, Math.ceil(Math.log2(extent / room)));
      const count = Math.max(1, Math.round(extent / step));
      ticks = ticks.flatMap((tick) =>
        Array.from({ length: count }, (_, n) => tick + n * step * stride),
      );
      if (step > 1) break;
    }
    return ticks;
  }

  /** A cell's indices as NumPy slices them, or its first and last where no one slice would do. */
  slices(cell) {
    const [first, last] = [this.start(cell), this.start(cell + 1) - 1].map((at) => this.index(at));
    if (
      product(first.map((low, axis) => last[axis] - low + 1)) !== this.size(cell) ||
      first.some((low, axis) => low > last[axis])
    )
      return [first, last];
    return [first.map((low, axis) => (low === last[axis] ? low : `${low}:${last[axis] + 1}`))];
  }
}
