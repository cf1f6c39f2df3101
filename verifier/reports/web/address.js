// The address holds all that Back and Forward should restore, such as #op=Softmax&status=fail.

const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function hashOf(state) {
  return `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;
}

/** Unlike setting `location.hash`, this never scrolls. */
function go(state, { replace = false } = {}) {
  if (hashOf(state) !== hashOf(address())) {
    history[replace ? "replaceState" : "pushState"](null, "", hashOf(state));
  }
  dispatchEvent(new Event("popstate"));
}
