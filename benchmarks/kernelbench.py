"""Judge torch.compile on KernelBench's level 1 and 2 problems, with each model as the reference.

    python benchmarks/kernelbench.py path/to/KernelBench --device cuda --jobs 16

Each result should pass, and should fail once it is scaled a little. A model with dropout runs in
eval mode. Every other stays in training mode, as KernelBench leaves it. TF32 is off.
"""

import argparse
import ast
import math
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import suppress
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import torch

import opgauge
from opgauge.functions.problem import Problem
from opgauge.spec.errors import InvalidInput

SCALED_BY = {"float32": 1.001, "float16": 1.01, "bfloat16": 1.05}
"""Half precision gets several of its own roundings' worth."""
FLOORS = (8, 16, 32, 64)
"""A size shrinks towards one of these. The later ones keep more sizes multiples of each other."""
STEPS = 20


class Row(NamedTuple):
    problem: str
    dtype: str
    shrunk: bool
    status: str
    scaled: str
    seconds: float
    note: str


def written_sizes(path: Path) -> dict[str, tuple[int, ...]]:
    """The sizes that the file gives as numbers. The others follow from them."""
    derived = {
        target.id
        for statement in ast.parse(path.read_bytes()).body
        if isinstance(statement, ast.Assign)
        and any(isinstance(node, ast.Name) for node in ast.walk(statement.value))
        for target in ast.walk(statement.targets[0])
        if isinstance(target, ast.Name)
    }
    return {name: n for name, n in Problem.load(str(path)).sizes.items() if name not in derived}


def ever_smaller(sizes: dict[str, tuple[int, ...]]) -> Iterator[dict[str, tuple[int, ...]]]:
    """Each size is halved a number of times. Equal ones stay equal, and large ones shrink most."""
    for step, floor in product(range(STEPS + 1), FLOORS):
        yield {
            name: tuple(
                n >> round(step / STEPS * math.log2(n / floor)) if n > floor else n for n in size
            )
            for name, size in sizes.items()
        }


def largest_tensor(problem: Problem) -> int:
    """Among the inputs, the weights, and what the model and its layers return."""
    seen: list[Any] = []
    with torch.device("meta"):
        model, inputs = problem.model(), problem.inputs()
        for layer in model.modules():
            layer.register_forward_hook(lambda layer, args, result: seen.append(result))
        model(*inputs)
    return max(x.numel() for x in (*seen, *inputs, *model.parameters()) if torch.is_tensor(x))


def fitted(path: Path, elements: int) -> tuple[Problem, bool]:
    """At the first sizes that fit, or else at the smallest that are valid."""
    written, valid = written_sizes(path), []
    for sizes in {str(each): each for each in ever_smaller(written)}.values():
        with suppress(InvalidInput, RuntimeError, ValueError):
            valid.append((largest_tensor(Problem.load(str(path), sizes)), sizes))
            if valid[-1][0] <= elements:
                break
    _, sizes = min(valid, key=lambda each: each[0])
    return Problem.load(str(path), sizes), sizes != written


def judged(problem: Problem, dtype: str, options: argparse.Namespace) -> tuple[str, str, str]:
    def placed(x: Any) -> Any:
        if not torch.is_tensor(x):
            return x
        return x.to(options.device, getattr(torch, dtype) if x.is_floating_point() else None)

    model = problem.model().to(options.device, getattr(torch, dtype))
    model.train(not any(isinstance(layer, torch.nn.Dropout) for layer in model.modules()))
    inputs = [placed(x) for x in problem.inputs()]
    copies = [x.clone() if torch.is_tensor(x) else x for x in inputs]
    torch.compiler.reset()
    with torch.no_grad():
        output = (model if options.eager else torch.compile(model))(*copies)
    verdict = opgauge.check(model, inputs, output)
    notes = [note for each in verdict.outputs for note in each.notes] if verdict else [str(verdict)]
    if not (output.is_floating_point() and output.any()):
        return verdict.status, "the same", " ".join(["its output is indices, or all zeros", *notes])
    scaled = opgauge.check(model, inputs, output * SCALED_BY[dtype])
    return verdict.status, scaled.status, " ".join(notes + [str(scaled)] * scaled.ok)


def rows_of(path: Path, options: argparse.Namespace) -> list[Row]:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False
    problem, shrunk = fitted(path, options.elements)
    name, rows = f"{path.parent.name}/{path.stem}", []
    for dtype in options.dtype or ["float32"]:
        start = time.perf_counter()
        try:
            status, scaled, note = judged(problem, dtype, options)
        except Exception as error:
            status, scaled, note = "error", "error", f"{type(error).__name__}: {error}"
        rows.append(Row(name, dtype, shrunk, status, scaled, time.perf_counter() - start, note))
    return rows


def print_table(rows: list[Row]) -> None:
    print("\n| Type | Problems | Shrunk | Pass | Fail | No verdict | Fail when scaled |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for dtype in dict.fromkeys(row.dtype for row in rows):
        own = [row for row in rows if row.dtype == dtype]
        count = Counter(row.status for row in own)
        caught = sum(row.scaled == "fail" for row in own)
        scalable = sum(row.scaled != "the same" for row in own)
        print(
            f"| {dtype} | {len(own)} | {sum(row.shrunk for row in own)} | {count['pass']} "
            f"| {count['fail']} | {len(own) - count['pass'] - count['fail']} "
            f"| {caught} of {scalable}, by {SCALED_BY[dtype]} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--only", action="append", help="a pattern such as 'level1/19_*'")
    parser.add_argument("--dtype", action="append", choices=SCALED_BY)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--eager", action="store_true", help="judge the model, not compiled")
    parser.add_argument("--elements", type=int, default=1 << 18, help="in the largest tensor")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    patterns = options.only or ["level[12]/*.py"]
    paths = sorted({p for each in patterns for p in options.checkout.glob(f"KernelBench/{each}")})
    if not paths:
        parser.error(f"{options.checkout} has no KernelBench/{patterns[0]}")

    rows: list[Row] = []
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        for done in as_completed([pool.submit(rows_of, path, options) for path in paths]):
            for row in done.result():
                rows.append(row)
                print(
                    f"{row.problem} {row.dtype}: {row.status}; scaled: {row.scaled}; "
                    f"{row.seconds:.1f} s",
                    *row.note.split(),
                    flush=True,
                )
    print_table(rows)


if __name__ == "__main__":
    main()
