// A shader's source, folded down to the lines that have a finding or never ran.

const CONTEXT = 3;
const OPEN_FILES = 3;

/** It keeps the filters, so that Back returns to the same list. */
function lineLink([file, line], text) {
  const place = `${file}-${line}`;
  function click(event) {
    event.preventDefault();
    go({ ...address(), line: place });
  }
  return element("a", { href: hashOf({ line: place }), click }, text);
}

/** A finding is told in full at its first place. Each place links to the others. */
function remark(finding, file, line) {
  const isHere = (place) => place[0] === file && place[1] === line;
  const others = finding.places
    .filter((place) => !isHere(place))
    .map((place) =>
      lineLink(
        place,
        `with ${place[0] === file ? "line " : `${data.files[place[0]].name}:`}${place[1]}`,
      ),
    );
  const kind = finding.weight === "fault" ? finding.kind : `${finding.weight}: ${finding.kind}`;
  return element(
    "span",
    { class: "remark" },
    element("b", {}, kind),
    isHere(finding.places[0]) && `: ${finding.detail}`,
    others,
  );
}

function markedLine(file, line, findings, unreached) {
  const here = findings.filter(({ places }) =>
    places.some((place) => String(place) === String([file, line])),
  );
  const weight = here.some((each) => each.weight === "fault") ? "fault" : here[0]?.weight;
  const mark = weight ?? (unreached.has(line) ? "unreached" : undefined);
  return element(
    "div",
    { class: "code", "data-line": line, "data-mark": mark, tabindex: -1 },
    element("code", {}, data.files[file].lines[line - 1] || " "),
    here.map((each) => remark(each, file, line)),
    unreached.has(line) &&
      !unreached.has(line - 1) &&
      element("span", { class: "remark faint" }, "no sanitized case ran a statement here"),
  );
}

function fold(lines, draw) {
  function click({ target }) {
    const unfolded = element("div", {}, lines.map(draw));
    target.replaceWith(unfolded);
    unfolded.firstChild.focus({ preventScroll: true });
  }
  return element(
    "button",
    { type: "button", class: "fold", click },
    `⋯ ${counted(lines.length, "more line")}`,
  );
}

const linesIn = (file, findings) =>
  findings
    .flatMap(({ places }) => places)
    .filter((place) => place[0] === file)
    .map(([, line]) => line);

/** The marked lines with their neighbours, and a fold for each stretch between. */
function folded(file, findings, unreached = []) {
  const { lines } = data.files[file];
  const around = (line) => Array.from({ length: 2 * CONTEXT + 1 }, (_, n) => line + n - CONTEXT);
  const near = new Set([...linesIn(file, findings), ...unreached].flatMap(around));
  const stretches = [];
  for (let line = 1; line <= lines.length; line++) {
    if (line === 1 || near.has(line) !== near.has(line - 1)) stretches.push([]);
    stretches.at(-1).push(line);
  }
  const neverRan = new Set(unreached);
  const draw = (line) => markedLine(file, line, findings, neverRan);
  return stretches.map((each) =>
    near.has(each[0]) || each.length === 1 ? each.map(draw) : fold(each, draw),
  );
}

const origin = ({ printedBy }) => printedBy && element("small", {}, `printed by ${printedBy}`);

/** For one result: its findings alone, under a link to the listing that has them all. */
function excerpts(findings) {
  const files = new Set(findings.flatMap(({ places }) => places.map(([file]) => file)));
  return [...files].map((file) => {
    const [line] = linesIn(file, findings);
    const link = lineLink([file, line], `${data.files[file].name}:${line}`);
    return element(
      "div",
      { class: "listing" },
      element("p", {}, element("code", {}, link), origin(data.files[file])),
      folded(file, findings),
    );
  });
}

function listing({ name, unreached }, file) {
  const findings = data.findings.filter((each) => linesIn(file, [each]).length);
  const topics = new Set(findings.map((each) => each.kind));
  if (unreached.length) topics.add(`${counted(unreached.length, "line")} never ran`);
  const summary = element(
    "summary",
    {},
    element("code", {}, name),
    element("span", { class: "faint" }, ` ${[...topics].join(", ")}`),
    origin(data.files[file]),
  );
  // A fault is on show already, in its cause.
  const hasNews = unreached.length > 0 || findings.some((each) => each.weight !== "fault");
  return element(
    "details",
    { class: "listing", id: `file-${file}`, open: hasNews && file < OPEN_FILES ? "" : undefined },
    summary,
    folded(file, findings, unreached),
  );
}

function showLine(place) {
  const [file, line] = place.split("-").map(Number);
  const found = byId(`file-${file}`)?.querySelector(`[data-line="${line}"]`);
  if (!found) return;
  byId(`file-${file}`).open = true;
  found.focus({ preventScroll: true });
  found.scrollIntoView({ block: "center" });
}
