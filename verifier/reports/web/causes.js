// The groups of failures, largest first, each with its smallest case.

const OPEN_CAUSES = 3;
const CAUSES_AT_A_TIME = 10;

function cause({ title, remarks, count, row, column }, number) {
  const smallest = data.cases[row];
  const contents = () => [
    ...remarks.map((text) => element("div", { class: "remark" }, line(text))),
    element(
      "div",
      { class: "smallest" },
      element(
        "p",
        {},
        element("span", { class: "faint" }, smallest.inputs ? "smallest: " : "such as "),
        element("code", {}, titleOf(smallest)),
        smallest.inputs && `, ${smallest.inputs}`,
      ),
      count > 1 &&
        element("a", { href: hashOf({ cause: number + 1 }) }, `List all ${spelt(count)}`),
    ),
    resultInFull(smallest.results.find((result) => result.column === column)),
  ];
  return lazyDetails(
    "card cause",
    element("summary", {}, element("h3", {}, title)),
    contents,
    number < OPEN_CAUSES,
  );
}

function drawCauses() {
  const [list, more] = [byId("causes"), byId("more-causes")];
  function drawMore() {
    const first = list.children.length;
    list.append(
      ...data.causes
        .slice(first, first + CAUSES_AT_A_TIME)
        .map((each, n) => cause(each, first + n)),
    );
    const left = data.causes.length - list.children.length;
    more.hidden = !left;
    more.textContent = `Show more of the ${counted(left, "other group")}`;
    return list.children[first];
  }
  more.addEventListener("click", () => drawMore().firstChild.focus());
  drawMore();
}
