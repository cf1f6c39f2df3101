// The list of cases: its filters, which follow the address, and one page of its rows.

const PAGE = 50;
const form = byId("filters");

/** Text, status and group must all hold for one backend's result. */
function matching({ text = "", op, dtype, status, cause, differ }) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  function hasWords(row, result) {
    result.text ??= [titleOf(row), row.inputs, ...result.lines].join("\n").toLowerCase();
    return words.every((word) => result.text.includes(word));
  }
  return data.cases.filter(
    (row) =>
      (!op || row.op === op) &&
      (!dtype || row.dtype === dtype) &&
      (!differ || row.differs) &&
      row.results.some(
        (result) =>
          (!status || result.outcome === status) &&
          (!cause || result.cause === cause - 1) &&
          (!words.length || hasWords(row, result)),
      ),
  );
}

function caseRow(row, isOpen) {
  const summary = element(
    "summary",
    { class: "row" },
    element("div", {}, element("code", {}, titleOf(row)), element("small", {}, row.inputs)),
    row.results.map((result) =>
      element(
        "span",
        { style: `grid-column: ${result.column + 2}` },
        element("span", { class: "backend" }, `${data.columns[result.column]}: `),
        outcomeOf(result),
      ),
    ),
  );
  const contents = () =>
    row.results.map((result) =>
      element(
        "section",
        {},
        element("h3", {}, data.columns[result.column], outcomeOf(result)),
        resultInFull(result),
      ),
    );
  return lazyDetails("case", summary, contents, isOpen);
}

function drawCases({ page, ...filters }) {
  for (const field of form.elements) {
    const value = filters[field.name] ?? "";
    if (field.type === "checkbox") field.checked = Boolean(value);
    else if (field.value !== value) field.value = value;
  }
  const rows = matching(filters);
  const pages = Math.max(1, Math.ceil(rows.length / PAGE));
  const number = clamp(parseInt(page) || 1, 1, pages);
  const shown = rows.slice((number - 1) * PAGE, number * PAGE);
  byId("rows").replaceChildren(...shown.map((row) => caseRow(row, rows.length === 1)));
  const paging = pages > 1 ? `, page ${spelt(number)} of ${spelt(pages)}` : "";
  byId("shown").value = `${spelt(rows.length)} of ${counted(data.cases.length, "case")}${paging}`;
  // They are never `disabled`, which would drop the keyboard's focus.
  byId("clear").ariaDisabled = !Object.keys(filters).length;
  for (const [id, target] of [
    ["previous", number - 1],
    ["next", number + 1],
  ]) {
    const exists = target >= 1 && target <= pages;
    Object.assign(byId(id), {
      hidden: pages === 1,
      ariaDisabled: !exists,
      onclick() {
        if (exists) go({ ...filters, page: target > 1 && target });
        form.scrollIntoView({ block: "nearest" });
      },
    });
  }
}

function setUpFilters() {
  const distinct = (values) =>
    [...new Set(values)]
      .filter(Boolean)
      .sort()
      .map((each) => [each, each]);
  const choices = {
    op: distinct(data.cases.map((row) => row.op)),
    dtype: distinct(data.cases.map((row) => row.dtype)),
    status: distinct(data.cases.flatMap((row) => row.results.map((result) => result.outcome))),
    cause: data.causes.map(({ title }, number) => [title, number + 1]),
  };
  for (const [name, options] of Object.entries(choices)) {
    for (const option of [["any", ""], ...options]) form.elements[name].add(new Option(...option));
  }
  // A run of keystrokes is one step for Back.
  let typedAt;
  form.addEventListener("input", ({ target }) => {
    const isTyping = target.name === "text";
    go(Object.fromEntries(new FormData(form)), { replace: isTyping && typedAt === location.hash });
    typedAt = isTyping && target.value ? location.hash : undefined;
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("clear").addEventListener("click", () => go({}));
}
