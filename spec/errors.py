"""The ways in which a request can be turned down."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import takewhile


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
    """The known word that `word` is a slip for, or else looks like."""
    choices = list(known)
    return slip_for(word, choices) or lookalike(word, choices)


def lookalike(word: str, known: Iterable[str]) -> str | None:
    """The known word that has most of its letters in common with `word`."""
    by_lower = {name.lower(): name for name in known}
    matches = get_close_matches(word.lower(), by_lower, n=1, cutoff=0.75)
    return by_lower[matches[0]] if matches else None


def slip_for(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is, but for case and separators, one keystroke or its ending.

    This is stricter than `lookalike`, for where other words are real: `logspace` and `linspace`.
    """
    plain, choices = _plain(word), {_plain(name): name for name in known}
    if plain in choices:
        return choices[plain]
    slips = [name for each, name in choices.items() if _one_keystroke_apart(plain, each)]
    # Whole words are no abbreviation: `activation` and `activation_alpha` are both real.
    slips += [
        name
        for each, name in choices.items()
        if len(plain) >= 3 and each.startswith(plain) and f"{word}_" not in name
    ]
    return slips[0] if slips else None


def _plain(word: str) -> str:
    return re.sub(r"[\s_-]", "", word.lower())


def _one_keystroke_apart(first: str, second: str) -> bool:
    """A letter added, dropped or changed, or two swapped. Words of one or two letters all are."""
    if min(len(first), len(second)) < 3:
        return False
    same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))
    a, b = first[same:], second[same:]
    return a[1:] == b[1:] or a[1:] == b or a == b[1:] or a[1::-1] + a[2:] == b


def unknown(kind: str, word: str, known: Iterable[str]) -> str:
    """A message that suggests the intended word, or else lists the choices."""
    choices = list(known)
    if match := near_miss(word, choices):
        return f"unknown {kind} {word!r}; did you mean {match!r}?"
    return f"unknown {kind} {word!r} (known: {', '.join(choices) or 'none'})"
