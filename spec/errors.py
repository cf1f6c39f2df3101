"""The ways in which a request can be turned down."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InvalidInput(ValueError):
    """The input is wrong, and the message says where and why."""


class BadDefinition(InvalidInput):
    """An op's own definition is at fault, whatever it was called with."""


class Unsupported(Exception):
    """The input may be right, but this op, backend or device cannot take it."""


class Unavailable(Exception):
    """A backend cannot start on this machine. The message says what it needs."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Prefix any `InvalidInput` raised inside with the place that it concerns."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{place}: {error}") from None


def near_miss(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` looks like a misspelling of."""
    by_lower = {name.lower(): name for name in known}
    matches = get_close_matches(word.lower(), by_lower, n=1, cutoff=0.75)
    return by_lower[matches[0]] if matches else None


def unknown(kind: str, word: str, known: Iterable[str]) -> str:
    """A message that suggests the intended word, or else lists the choices."""
    choices = list(known)
    if match := near_miss(word, choices):
        return f"unknown {kind} {word!r}; did you mean {match!r}?"
    return f"unknown {kind} {word!r} (known: {', '.join(choices) or 'none'})"
