// A failing output's picture: what each cell holds, and how to say it.

const NEARBY = [-2, -1, 0, 1, 2];

/** Never 0% or 100%, unless that is exact. */
function roughly(part, whole) {
  const rounded = Number(((100 * part) / whole).toPrecision(2));
  if (part && rounded < 0.01) return "under 0.01%";
  return part < whole && rounded === 100 ? "over 99%" : `${rounded}%`;
}

class Picture {
  constructor(stored, { cells, wrong }) {
    this.name = stored.name;
    this.histogram = stored.histogram;
    // A report from the first release has only rows and columns, and no counts.
    const shape = stored.shape ?? [stored.rows, stored.columns];
    this.hasShape = stored.shape !== null;
    this.shape = shape;
    this.down = new Axis(shape.slice(0, -1), cells.length, stored.cell?.[0]);
    this.across = new Axis(shape.slice(-1), cells[0].length, stored.cell?.[1]);
    this.levels = cells.map((row) => [...row].map(Number));
    this.counts = wrong.map((row) => row.split(" ").map(Number));
    this.isMerged = this.down.step * this.across.step > 1;
    this.worstIndex = stored.worst;
    this.worstCell = stored.worst && this.cellOf(stored.worst);
  }

  /** Without the shape, an index tells its row only if all but its last two parts are 0. */
  cellOf(index) {
    const [outer, column] = [index.slice(0, -1), index.at(-1) ?? 0];
    if (!this.hasShape && outer.slice(0, -1).some(Boolean)) return null;
    const row = this.hasShape ? this.down.position(outer) : (outer.at(-1) ?? 0);
    return [this.down.cellAt(row), this.across.cellAt(column)];
  }

  /** `wrong` is undefined where the report does not say. */
  cell(y, x) {
    const [level, size] = [this.levels[y][x], this.down.size(y) * this.across.size(x)];
    const isWrong = level >= data.firstWrongLevel;
    return { level, size, wrong: isWrong && size > 1 ? this.counts[y]?.[x] : Number(isWrong) };
  }

  isAlone(y, x) {
    const isWrong = (dy, dx) => this.levels[y + dy]?.[x + dx] >= data.firstWrongLevel;
    return !NEARBY.some((dy) => NEARBY.some((dx) => (dy || dx) && isWrong(dy, dx)));
  }

  describe(y, x) {
    const { level, size, wrong } = this.cell(y, x);
    const [columns] = this.across.slices(x);
    const place = this.down.slices(y).map((rows) => {
      const index = [...rows, ...columns];
      return this.hasShape
        ? `${this.name}[${index.join(", ")}]`
        : `row ${index[0]}, column ${index[1]}`;
    });
    const isNumber = level > 0 && level < data.levels.length - 1;
    const error = isNumber ? `error ${data.levels[level]} times the allowance` : data.levels[level];
    const share =
      wrong === undefined
        ? `some of ${spelt(size)} wrong`
        : `${spelt(wrong)} of ${spelt(size)} wrong (${roughly(wrong, size)})`;
    const verdict = size > 1 ? `${share}; at worst, ${error}` : error;
    const text = `${place.join(" to ")}: ${verdict}`;
    if (String([y, x]) !== String(this.worstCell)) return text;
    if (size === 1) return `${text} (the worst)`;
    return `${text}; holds the worst, ${this.name}[${this.worstIndex.join(", ")}]`;
  }
}
