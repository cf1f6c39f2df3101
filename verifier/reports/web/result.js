// One result in full, as a cause and a case both show it.

const COPIED_MILLISECONDS = 1500;

const titleOf = (row) => `${row.op}/${row.name}`;
const outcomeOf = ({ outcome }) => element("span", { "data-outcome": outcome }, outcome);

/** By selecting the text, since `navigator.clipboard` is missing from a page served over HTTP. */
function replay(command) {
  const code = element("code", {}, command);
  function click({ target }) {
    getSelection().selectAllChildren(code);
    target.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (target.textContent = "Copy"), COPIED_MILLISECONDS);
  }
  const button = element(
    "button",
    { type: "button", title: "Copy the replay command", "aria-live": "polite", click },
    "Copy",
  );
  return element("div", { class: "replay" }, code, button);
}

/** A label such as "diagnosis:" is set fainter than what follows it. */
function line(text) {
  const [, label, rest] = text.match(/^([a-z][a-z ]*: )?(.*)$/s);
  return element("p", { class: "line" }, label && element("b", {}, label), rest);
}

function resultInFull(result) {
  return element(
    "div",
    { class: "result" },
    result.lines.map(line),
    result.replay && replay(result.replay),
    excerpts((result.findings ?? []).map((number) => data.findings[number])),
    result.pictures?.map(figure),
  );
}
