"""A file that gives example inputs, as a KernelBench problem does."""

import ast
import inspect
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from opgauge.backends.python.loading import import_source
from opgauge.functions.traced import state_of
from opgauge.spec.calling import SEED
from opgauge.spec.errors import InvalidInput, Unavailable, unknown

Sizes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Problem:
    """Its `Model`, `get_inputs` and `get_init_inputs` are called as KernelBench calls them."""

    module: ModuleType

    @classmethod
    def load(cls, where: str, sizes: Sizes | None = None) -> "Problem":
        """`sizes` replace the values of module-level names, before anything is made of them."""
        with _blamed_on(where):
            problem = cls(import_source(where, "opgauge_reference", partial(_resize, sizes or {})))
        for name, size in (sizes or {}).items():
            if problem.sizes.get(name) != size:
                raise InvalidInput(f"--dim: {unknown('size', name, problem.sizes)}")
        return problem

    @property
    def sizes(self) -> dict[str, tuple[int, ...]]:
        """Each module-level whole number, or tuple of them."""
        values = {n: v if type(v) in (tuple, list) else [v] for n, v in vars(self.module).items()}
        return {n: tuple(v) for n, v in values.items() if v and all(type(x) is int for x in v)}

    @property
    def has_examples(self) -> bool:
        return hasattr(self.module, "get_inputs")

    def inputs(self) -> list[Any]:
        with self._seeded():
            given = self.module.get_inputs()
        return list(given) if isinstance(given, tuple | list) else [given]

    def constructor(self) -> tuple[Any, ...]:
        with self._seeded():
            return tuple(getattr(self.module, "get_init_inputs", tuple)())

    def model(self, reference: Any = None) -> Any:
        """An instance of the class, by default `Model`. Anything else is left as it is."""
        reference = self.module.Model if reference is None else reference
        if not (inspect.isclass(reference) and issubclass(reference, torch.nn.Module)):
            return reference
        arguments = self.constructor()
        with self._seeded():
            return reference(*arguments)

    def outline(self, reference: Any = None) -> tuple[list[Any], int]:
        """The inputs without their values, and the bytes that they and the weights would take."""
        with suppress(InvalidInput), torch.device("meta"):
            return self._measured(reference)
        return self._measured(reference)  # It looks at some values.

    def _measured(self, reference: Any) -> tuple[list[Any], int]:
        inputs = self.inputs() if self.has_examples else []
        tensors = [*filter(torch.is_tensor, inputs), *state_of(self.model(reference)).values()]
        return inputs, sum(each.nbytes for each in tensors)

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        with (
            _blamed_on(getattr(self.module, "__file__", None) or self.module.__name__),
            torch.random.fork_rng([]),
        ):
            torch.default_generator.manual_seed(SEED)
            yield


@contextmanager
def _blamed_on(where: str) -> Iterator[None]:
    try:
        yield
    except (InvalidInput, Unavailable) as error:
        raise InvalidInput(str(error)) from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[::-1]
        lines = (
            f":{each.lineno}" for each in frames if Path(each.filename) == Path(where).resolve()
        )
        raise InvalidInput(f"{where}{next(lines, '')}: {type(error).__name__}: {error}") from None


def _resize(sizes: Sizes, tree: ast.Module) -> None:
    """Follow each statement that sets one of the names with one that sets it again."""
    body: list[ast.stmt] = []
    for statement in tree.body:
        body.append(statement)
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            for name in {each.id for each in names if isinstance(each.ctx, ast.Store)} & {*sizes}:
                size = sizes[name]
                again = (
                    f"{name} = type({name})({size} if hasattr({name}, '__len__') else {size[0]})"
                )
                body += ast.parse(again).body
    tree.body = body
