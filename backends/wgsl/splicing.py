"""Adding text to an entry point without moving a line, so that errors keep their places."""

from itertools import accumulate

from opgauge.backends.wgsl.syntax.tokens import tokenize
from opgauge.backends.wgsl.syntax.tree import Function


def spliced(
    source: str,
    entry: Function,
    appendix: str,
    parameter: str = "",
    first: str = "",
    last: str = "",
) -> str:
    """`first` runs as the entry point starts, and `last` wherever it ends. Each is one line."""
    tokens = tokenize(source)
    bracket = next(token for token in tokens if token.start >= entry.at.end)
    rest = [token for token in tokens if token.start >= entry.body.at.start]
    depths = accumulate({"{": 1, "}": -1}.get(token.text, 0) for token in rest)
    opening, *body, closing = rest[: list(depths).index(0) + 1]
    exits = [*(token for token in body if token.text == "return"), closing]
    additions = [(bracket.end, parameter), (opening.end, first), *((t.start, last) for t in exits)]
    for place, text in reversed(additions):
        source = source[:place] + text + source[place:]
    return f"{source}\n{appendix}"
