"""The arithmetic whose values are text, so that a printed formula cannot drift from the code."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from opgauge.reference.graph import Graph, Step

_OPERATORS = {"add": ("+", 1), "sub": ("-", 1), "mul": ("*", 2), "div": ("/", 2)}
_ATOM = 3
_NAMED_CONSTANTS = {-math.sqrt(0.5): "-sqrt(1/2)", math.sqrt(2 / math.pi): "sqrt(2/pi)"}


@dataclass(frozen=True)
class _Text:
    text: str
    precedence: int = _ATOM

    def within(self, precedence: int) -> str:
        return f"({self.text})" if self.precedence < precedence else self.text


def formula_lines(graph: Graph, symbols: Mapping[float, str]) -> list[str]:
    """One equation for each output and each shared result. `symbols` names constants."""
    texts, names = _printed(graph, symbols)
    return [f"{name} = {texts[index]}" for index, name in sorted(names.items())]


def step_texts(graph: Graph, symbols: Mapping[float, str]) -> list[str]:
    """What each step computes, in the terms of `formula_lines`."""
    return _printed(graph, symbols)[0]


def _printed(graph: Graph, symbols: Mapping[float, str]) -> tuple[list[str], dict[int, str]]:
    # A variance takes its mean as an operand only to learn its error.
    operands = [step.args[:1] if step.op == "variance" else step.args for step in graph.steps]
    uses = Counter(arg for args in operands for arg in args)
    names = {index: name for name, index in graph.outputs.items()}
    spare_names = iter("tuvwpqrs")
    definitions: list[str] = []
    references: list[_Text] = []
    for index, step in enumerate(graph.steps):
        text = _text(step, [references[arg] for arg in operands[index]], symbols)
        if index not in names and step.args and uses[index] > 1:
            names[index] = next(spare_names, f"t{index}")
        definitions.append(text.text)
        references.append(_Text(names[index]) if index in names else text)
    return definitions, names


def _text(step: Step, args: list[_Text], symbols: Mapping[float, str]) -> _Text:
    params = step.params
    if step.op in _OPERATORS:
        sign, precedence = _OPERATORS[step.op]
        return _Text(
            f"{args[0].within(precedence)} {sign} {args[1].within(precedence + 1)}", precedence
        )
    match step.op:
        case "input":
            return _Text(params["name"] + (f"[{params['rows']}]" if "rows" in params else ""))
        case "add_up_terms":
            return _Text(" + ".join(arg.text for arg in args), 1)
        case "join" if params["interleave"]:
            return _Text(f"interleave({', '.join(arg.text for arg in args)})")
        case "constant":
            return _Text(
                {**_NAMED_CONSTANTS, **symbols}.get(params["value"], f"{params['value']:g}")
            )
        case "reshape":
            return args[0]
        case "neg":
            return _Text(f"-{args[0].within(_ATOM)}")
        case "square":
            return _Text(f"{args[0].within(_ATOM)}^2")
        case "slice":
            start, _, stride = params["span"]
            parts = ("even", "odd") if stride else ("first_half", "second_half")
            return _Text(f"{parts[bool(start)]}({args[0].text})")
        case "round":
            return _Text(f"{'round_T' if params['required'] else 'round_T?'}({args[0].text})")
    return _Text(f"{step.op}({', '.join(arg.text for arg in args)})")
