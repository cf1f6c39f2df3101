"""A graph as text, so that a printed formula cannot drift from the code."""

from collections import Counter
from collections.abc import Mapping

from opgauge.reference.ir.graph import Graph
from opgauge.reference.ir.primitive import Step, Text


def formula_lines(graph: Graph, symbols: Mapping[float, str]) -> list[str]:
    """One equation for each output and each shared result. `symbols` names constants."""
    texts, names = _printed(graph, symbols)
    return [f"{name} = {texts[number]}" for number, name in sorted(names.items())]


def step_texts(graph: Graph, symbols: Mapping[float, str]) -> list[str]:
    """What each step computes, in the terms of `formula_lines`."""
    return _printed(graph, symbols)[0]


def _printed(graph: Graph, symbols: Mapping[float, str]) -> tuple[list[str], dict[int, str]]:
    names = {number: name for name, number in graph.outputs.items()}
    uses: Counter[int] = Counter()
    for step in reversed(graph.steps):
        if step.number in names or uses[step.number]:
            uses.update(_shown(step))
    spare_names = iter("tuvwpqrs")
    definitions: list[str] = []
    references: list[Text] = []
    for step in graph.steps:
        text = step.primitive.text(step, *(references[arg] for arg in _shown(step)))
        if step.primitive.name == "constant":
            text = Text(symbols.get(step.params["value"], text.text))
        if (
            step.number not in names
            and uses[step.number] > 1
            and step.args
            and not text.text.isidentifier()
        ):
            names[step.number] = next(spare_names, f"t{step.number}")
        definitions.append(text.text)
        references.append(Text(names[step.number]) if step.number in names else text)
    return definitions, names


def _shown(step: Step) -> list[int]:
    return [step.args[position] for position in step.primitive.shown(step)]
