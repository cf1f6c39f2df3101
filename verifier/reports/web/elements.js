// The page's data, and making elements. A string only ever becomes a text node, never markup.

const data = JSON.parse(document.getElementById("data").textContent);

const byId = (id) => document.getElementById(id);
const clamp = (number, low, high) => Math.min(Math.max(number, low), high);
const spelt = (number) => number.toLocaleString("en-US");
const counted = (count, noun) => `${spelt(count)} ${noun}${count === 1 ? "" : "s"}`;

/** An attribute whose value is a function listens for the event of that name. */
function element(tag, attributes = {}, ...children) {
  const made = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (value !== undefined) made.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) made.append(child);
  return made;
}

/** Its contents are made when it first opens. */
function lazyDetails(className, summary, contents, isOpen = false) {
  const details = element("details", { class: className }, summary);
  const fill = () => details.open && details.children.length === 1 && details.append(...contents());
  details.addEventListener("toggle", fill);
  details.open = isOpen;
  fill();
  return details;
}
