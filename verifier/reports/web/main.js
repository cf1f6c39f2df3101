// Drawing the page, and keeping it in step with the address.

let drawnFilters;

function follow() {
  const { line: place, ...filters } = address();
  // Rows that the reader has opened stay open on a visit to a shader's line.
  if (drawnFilters !== hashOf(filters)) drawCases(filters);
  drawnFilters = hashOf(filters);
  if (place) showLine(place);
}

function showCases() {
  const heading = byId("cases").querySelector("h2");
  heading.scrollIntoView();
  heading.focus({ preventScroll: true });
}

addEventListener("popstate", follow);
addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(Object.fromEntries(new URLSearchParams(link.hash.slice(1))));
  showCases();
});

if (data.causes.length) drawCauses();
byId("shaders")?.append(...data.files.map(listing));
setUpFilters();
follow();
if (drawnFilters !== hashOf({}) && !address().line) showCases();
