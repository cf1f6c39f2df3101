// Drawing a picture: the heat map, its axes, its readout and its legend.

const MOST_TICKS = 8;
const MOVES = {
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  Home: [0, -Infinity],
  End: [0, Infinity],
  PageUp: [-Infinity, 0],
  PageDown: [Infinity, 0],
};

const percent = (share) => `${100 * share}%`;
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

async function inflated(base64) {
  const bytes = Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
  return new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")),
  ).json();
}

/**
 * A cell's wrong share is the area of a patch in it, with a dot that never vanishes. Cells are all
 * drawn the same size, or a wrong tail of one element would be thinner than a pixel.
 */
function heatMap(picture) {
  const [grounds, patches, dots, loneDots] = [0, 1, 2, 3].map(() => data.levels.map(() => []));
  const square = (y, x, side) =>
    `M${x + (1 - side) / 2} ${y + (1 - side) / 2}h${side}v${side}h${-side}z`;
  for (const [y, row] of picture.levels.entries()) {
    for (const [x, level] of row.entries()) {
      const { size, wrong } = picture.cell(y, x);
      const isPartial = wrong > 0 && wrong < size;
      grounds[isPartial ? data.firstWrongLevel - 1 : level].push(square(y, x, 1));
      if (!isPartial) continue;
      patches[level].push(square(y, x, Math.sqrt(wrong / size)));
      (picture.isAlone(y, x) ? loneDots : dots)[level].push(`M${x + 0.5} ${y + 0.5}h0`);
    }
  }
  const paths = (className, byLevel) =>
    byLevel.map(
      (parts, level) =>
        parts.length &&
        element("path", { class: className, "data-level": level, d: parts.join("") }),
    );
  return element(
    "svg",
    {
      viewBox: `0 0 ${picture.across.cells} ${picture.down.cells}`,
      preserveAspectRatio: "none",
    },
    paths("area", grounds),
    paths("area", patches),
    paths("dots", dots),
    paths("dots lone", loneDots),
  );
}

/** The heat map, with a cursor that the pointer, a finger or the arrow keys move. */
function plot(picture, readout) {
  const { down, across, worstCell } = picture;
  const cursor = element("i", { class: "cursor" });
  const cellSize = `height: ${percent(1 / down.cells)}; width: ${percent(1 / across.cells)}`;
  const centredOn = (y, x) =>
    `top: ${percent((y + 0.5) / down.cells)}; left: ${percent((x + 0.5) / across.cells)}`;
  let at;
  function moveTo(y, x) {
    at = [y, x] = [clamp(y, 0, down.cells - 1), clamp(x, 0, across.cells - 1)];
    cursor.style.cssText = `${centredOn(y, x)}; ${cellSize}`;
    readout.value = picture.describe(y, x);
  }
  function point({ currentTarget, clientX, clientY }) {
    const { left, top, width, height } = currentTarget.getBoundingClientRect();
    const under = (axis, share) => Math.floor(share * axis.cells);
    moveTo(under(down, (clientY - top) / height), under(across, (clientX - left) / width));
  }
  function keydown(event) {
    // With Alt or Meta, the arrows mean Back and Forward.
    const move = !event.altKey && !event.metaKey && MOVES[event.key];
    if (!move) return;
    event.preventDefault();
    moveTo(at[0] + move[0], at[1] + move[1]);
  }
  moveTo(...(worstCell ?? [0, 0]));
  const ring = worstCell && element("i", { class: "ring", style: centredOn(...worstCell) });
  return element(
    "div",
    {
      class: "plot",
      tabindex: 0,
      role: "application",
      "aria-label": `The errors of ${picture.name}. The arrow keys move among its cells.`,
      pointermove: point,
      pointerdown: point,
      keydown,
    },
    heatMap(picture),
    cursor,
    ring,
  );
}

function ticks(className, axis, label) {
  const positions = axis.extents.length ? axis.ticks(Math.min(MOST_TICKS, axis.cells)) : [];
  return element(
    "div",
    { class: `ticks ${className}` },
    positions.map((at) =>
      element(
        "span",
        { style: `--at: ${percent((at + 0.5) / axis.step / axis.cells)}` },
        label(axis.index(at)),
      ),
    ),
  );
}

function legend({ histogram, worstCell, isMerged, counts }) {
  const most = Math.max(...histogram, 1);
  const rows = data.levels.map((name, level) => [
    element("i", { class: "swatch", "data-level": level }),
    element("span", {}, name),
    element("i", { class: "bar", style: `width: ${percent(histogram[level] / most)}` }),
    element("span", { class: "count" }, spelt(histogram[level])),
  ]);
  const merging =
    "A cell has its worst element's colour." +
    (counts.length ? " The area of its patch is the share that is wrong." : "");
  return element(
    "div",
    { class: "legend" },
    element("p", {}, "Error ÷ allowance; above 1 is wrong"),
    rows.reverse(),
    worstCell && [element("i", { class: "ring" }), element("span", {}, "the worst element")],
    isMerged && element("p", {}, merging),
  );
}

function caption({ name, shape, hasShape, histogram, isMerged, down, across }) {
  const [wrong, all] = [sum(histogram.slice(data.firstWrongLevel)), sum(histogram)];
  const size = hasShape
    ? `[${shape.join(", ")}]`
    : `, as ${counted(shape[0], "row")} of ${spelt(shape[1])}`;
  const share = wrong
    ? `${spelt(wrong)} of ${spelt(all)} wrong (${roughly(wrong, all)})`
    : "no element is wrong alone";
  const [rows, columns] = [down.step, across.step].map(Math.ceil);
  const cell = `. A cell is up to ${counted(rows, "row")} by ${counted(columns, "column")}.`;
  return element("figcaption", {}, element("b", {}, name + size), `: ${share}`, isMerged && cell);
}

function figure(stored) {
  const made = element("figure", { class: "picture" });
  inflated(stored.grid).then((grid) => {
    const picture = new Picture(stored, grid);
    const { down, across } = picture;
    const readout = element("output", { class: "readout" });
    const size = `--height: ${Math.min(down.cells * 32, 256)}px; --width: ${across.cells * 72}px`;
    const chart = element(
      "div",
      { class: "chart", style: size },
      ticks("down", down, (index) => (picture.hasShape ? `[${index},:]` : `row ${index}`)),
      plot(picture, readout),
      ticks("across", across, String),
      readout,
    );
    made.append(caption(picture), chart, legend(picture));
  });
  return made;
}
