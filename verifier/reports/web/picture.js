// A failing output's errors: the heat map, its axes, its readout and its legend.

const MOST_TICKS = 8;
const NEARBY = [-2, -1, 0, 1, 2];
const MOVES = {
  ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0],
  Home: [0, -Infinity], End: [0, Infinity], PageUp: [-Infinity, 0], PageDown: [Infinity, 0],
};

const clamp = (number, low, high) => Math.min(Math.max(number, low), high);
const percent = (share) => `${100 * share}%`;
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** Never 0% or 100%, unless that is exact. */
function roughly(part, whole) {
  const rounded = Number(((100 * part) / whole).toPrecision(2));
  if (part && rounded < 0.01) return "under 0.01%";
  return part < whole && rounded === 100 ? "over 99%" : `${rounded}%`;
}

async function inflated(base64) {
  const bytes = Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

class Picture {
  constructor(stored, { cells, wrong }) {
    Object.assign(this, { name: stored.name, histogram: stored.histogram });
    // A report from an earlier release has only rows and columns, and no counts.
    const shape = stored.shape ?? [stored.rows, stored.columns];
    this.hasShape = stored.shape !== null;
    this.shape = shape;
    this.down = new Axis(shape.slice(0, -1), cells.length, stored.cell?.[0]);
    this.across = new Axis(shape.slice(-1), cells[0].length, stored.cell?.[1]);
    this.levels = cells.map((row) => [...row].map(Number));
    this.counts = wrong.map((row) => row.split(" ").map(Number));
    this.isMerged = this.down.step * this.across.step > 1;
    this.worstIndex = stored.worst;
    const index = stored.worst && [0, 0, ...stored.worst];
    const split = index && index.length - shape.length;
    if (index?.slice(0, split).every((each) => each === 0)) {
      const own = index.slice(split);
      this.worst = [this.down.position(own.slice(0, -1)), this.across.position(own.slice(-1))];
      this.worstCell = [this.down.cellAt(this.worst[0]), this.across.cellAt(this.worst[1])];
    }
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
      return this.hasShape ? `${this.name}[${index.join(", ")}]` : `row ${index[0]}, column ${index[1]}`;
    });
    const isNumber = level > 0 && level < data.levels.length - 1;
    const error = isNumber ? `error ${data.levels[level]} times the allowance` : data.levels[level];
    const share = wrong === undefined
      ? `some of ${spelt(size)} wrong`
      : `${spelt(wrong)} of ${spelt(size)} wrong (${roughly(wrong, size)})`;
    const verdict = size > 1 ? `${share}; at worst, ${error}` : error;
    const worst = size > 1 ? `; holds the worst, ${this.name}[${this.worstIndex?.join(", ")}]` : " (the worst)";
    return `${place.join(" to ")}: ${verdict}${String([y, x]) === String(this.worstCell) ? worst : ""}`;
  }
}

/** A cell's wrong share is the area of a patch in it, under which lies a dot that never vanishes. */
function heatMap(picture) {
  const { down, across } = picture;
  const [grounds, patches, dots, loneDots] = [0, 1, 2, 3].map(() => data.levels.map(() => []));
  const box = (x, y, width, height) => `M${x} ${y}h${width}v${height}h${-width}z`;
  picture.levels.forEach((row, y) => row.forEach((level, x) => {
    const { size, wrong } = picture.cell(y, x);
    const [left, width] = [across.start(x), across.size(x)].map((each) => each / across.step);
    const [top, height] = [down.start(y), down.size(y)].map((each) => each / down.step);
    const isPartial = wrong > 0 && wrong < size;
    grounds[isPartial ? data.firstWrongLevel - 1 : level].push(box(left, top, width, height));
    if (!isPartial) return;
    const [side, midX, midY] = [Math.sqrt(wrong / size), left + width / 2, top + height / 2];
    patches[level].push(box(midX - (side * width) / 2, midY - (side * height) / 2, side * width, side * height));
    (picture.isAlone(y, x) ? loneDots : dots)[level].push(`M${midX} ${midY}h0`);
  }));
  const paths = (className, byLevel) => byLevel.map((parts, level) =>
    parts.length && element("path", { class: className, "data-level": level, d: parts.join("") }));
  return element("svg", {
    viewBox: `0 0 ${across.length / across.step} ${down.length / down.step}`,
    preserveAspectRatio: "none",
  }, paths("area", grounds), paths("area", patches), paths("dots", dots), paths("dots lone", loneDots));
}

/** The heat map, with a cursor that the pointer, a finger or the arrow keys move. */
function plot(picture, readout) {
  const { down, across, worst } = picture;
  const cursor = element("i", { class: "cursor" });
  let at;
  function moveTo(y, x) {
    at = [y, x] = [clamp(y, 0, down.cells - 1), clamp(x, 0, across.cells - 1)];
    Object.assign(cursor.style, {
      top: percent(down.start(y) / down.length), height: percent(down.size(y) / down.length),
      left: percent(across.start(x) / across.length), width: percent(across.size(x) / across.length),
    });
    readout.value = picture.describe(y, x);
  }
  function point({ currentTarget, clientX, clientY }) {
    const { left, top, width, height } = currentTarget.getBoundingClientRect();
    const under = (axis, share) => axis.cellAt(Math.floor(share * axis.length));
    moveTo(under(down, (clientY - top) / height), under(across, (clientX - left) / width));
  }
  function keydown(event) {
    const move = !event.altKey && !event.metaKey && MOVES[event.key]; // With those, arrows mean Back.
    if (!move) return;
    event.preventDefault();
    moveTo(at[0] + move[0], at[1] + move[1]);
  }
  moveTo(...(picture.worstCell ?? [0, 0]));
  const middle = (axis, cell) => percent((axis.start(cell) + axis.size(cell) / 2) / axis.length);
  const ring = worst && element("i", {
    class: "ring", style: `top: ${middle(down, at[0])}; left: ${middle(across, at[1])}`,
  });
  return element("div", {
    class: "plot", tabindex: 0, role: "application",
    "aria-label": `The errors of ${picture.name}. The arrow keys move among its cells.`,
    pointermove: point, pointerdown: point, keydown,
  }, heatMap(picture), cursor, ring);
}

function ticks(className, axis, label) {
  const positions = axis.extents.length ? axis.ticks(Math.min(MOST_TICKS, axis.cells)) : [];
  return element("div", { class: `ticks ${className}` }, positions.map((at) =>
    element("span", { style: `--at: ${percent((at + 0.5) / axis.length)}` }, label(axis.index(at)))));
}

function legend({ histogram, worst, isMerged, counts }) {
  const most = Math.max(...histogram, 1);
  const rows = data.levels.map((name, level) => [
    element("i", { class: "swatch", "data-level": level }),
    element("span", {}, name),
    element("i", { class: "bar", style: `width: ${percent(histogram[level] / most)}` }),
    element("span", { class: "count" }, spelt(histogram[level])),
  ]);
  const merging = "A cell has its worst element's colour."
    + (counts.length ? " The area of its patch is the share that is wrong." : "");
  return element("div", { class: "legend" },
    element("p", {}, "Error ÷ allowance; above 1 is wrong"),
    rows.reverse(),
    worst && [element("i", { class: "ring" }), element("span", {}, "the worst element")],
    isMerged && element("p", {}, merging));
}

function caption({ name, shape, hasShape, histogram, isMerged, down, across }) {
  const [wrong, all] = [sum(histogram.slice(data.firstWrongLevel)), sum(histogram)];
  const size = hasShape ? `[${shape.join(", ")}]` : `, as ${counted(shape[0], "row")} of ${spelt(shape[1])}`;
  const share = wrong ? `${spelt(wrong)} of ${spelt(all)} wrong (${roughly(wrong, all)})` : "no element is wrong alone";
  const cell = `. A cell is ${counted(Math.ceil(down.step), "row")} by ${counted(Math.ceil(across.step), "column")}.`;
  return element("figcaption", {}, element("b", {}, name + size), `: ${share}`, isMerged && cell);
}

function figure(stored) {
  const made = element("figure", { class: "picture" });
  inflated(stored.grid).then((grid) => {
    const picture = new Picture(stored, grid);
    const { down, across } = picture;
    const readout = element("output", { class: "readout" });
    const size = `--height: ${Math.min(down.cells * 32, 256)}px; --width: ${across.cells * 72}px`;
    const chart = element("div", { class: "chart", style: size },
      ticks("down", down, (index) => (picture.hasShape ? `[${index},:]` : `row ${index}`)),
      plot(picture, readout),
      ticks("across", across, String),
      readout);
    made.append(caption(picture), chart, legend(picture));
  });
  return made;
}
