"""`opgauge fuzz`"""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from opgauge.cli import options
from opgauge.cli.endings import conclude
from opgauge.cli.options import AccumulateName, ProfileName
from opgauge.reports.text import explanation, printable
from opgauge.spec.errors import InvalidInput


def fuzz(
    backend: Annotated[
        str | None,
        Option(metavar="NAME", help="As for verify. Default: numpy, or wgpu with --kernel."),
    ] = None,
    kernel: options.LaunchFile = None,
    allow_commands: options.AllowCommands = False,
    adapter: options.Adapter = None,
    arrays: options.Arrays = None,
    op: Annotated[
        str | None, Option("--op", metavar="OP", help="As for verify. Default: every op.")
    ] = None,
    backward: options.Backward = False,
    when: options.When = None,
    dtype: options.Dtypes = None,
    attr: options.Attrs = None,
    dim: options.Dims = None,
    seed: Annotated[int, Option(help="The same seed gives the same cases.")] = 0,
    count: Annotated[
        int | None,
        Option(min=1, help="Cases for each op. Default: 200, unless --seconds is given."),
    ] = None,
    seconds: Annotated[
        float | None, Option(min=0, help="Time to search for, over all ops.")
    ] = None,
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="For failing cases.")] = Path(
        "fuzz-failures"
    ),
    profile: options.ProfileChoice = ProfileName.PLATFORM,
    accumulate: options.Accumulate = AccumulateName.FLOAT32,
    sanitize: options.Sanitize = True,
    timeout: options.Timeout = 60.0,
    plugin: options.Plugins = None,
) -> None:
    """Run random cases. Shrink each op's first failure, and save it as a fixture."""
    from opgauge.cases.fuzz import spaces_of
    from opgauge.cases.selection import usual_ops
    from opgauge.cases.steering import Steering
    from opgauge.files import save_beside
    from opgauge.functions.finding import find_op
    from opgauge.judge.judge import Rules
    from opgauge.reference.numerics.profiles import profile_named
    from opgauge.reports.summary import sanitizer_lines
    from opgauge.results import Report, Result
    from opgauge.run import session
    from opgauge.run.fuzzing import BATCH, Fuzzing
    from opgauge.run.replay import replay_command
    from opgauge.run.runner import Settings
    from opgauge.run.sanitizing import runs_beside, sanitizer_for
    from opgauge.run.targets import Targets
    from opgauge.spec.writing import layout

    if out.exists() and not out.is_dir():
        raise InvalidInput(f"--out must name a folder, and {out} is not one")
    names = [backend or ("wgpu" if kernel or adapter else "numpy")]
    targets = Targets(names, adapter, kernel, arrays, allow_commands=allow_commands)
    steering = Steering.parse(dtype, attr, dim, when, targets.launch)
    found, steering = find_op(targets.op(op), steering, backward)
    targets, spaces = targets.for_op(found), spaces_of([found] if found else usual_ops(), steering)
    targets.check([space.anchor.case() for space in spaces], when)
    settings = Settings(Rules(profile_named(profile, accumulate)), timeout, when=when)
    limit = count or (200 if seconds is None else None)
    share = math.inf if seconds is None else seconds / len(spaces)
    is_beside = sanitize and runs_beside(targets)
    specs = [*targets.required, *[sanitizer_for(targets, BATCH, True)] * is_beside]
    results: list[Result] = []
    with session.started(specs) as ([worker, *beside], _):
        print(printable(f"{worker.spec.name} on {worker.device.name}, seed {seed}"))
        for space in spaces:
            fuzzing, lines = Fuzzing(worker, beside[0] if beside else None, settings), []
            if failure := fuzzing.first_failure(space, seed, limit, share):
                sample, result, failing = failure
                out.mkdir(parents=True, exist_ok=True)
                fixture = layout(sample.as_fixture()) + "\n"
                path = save_beside(out / f"{sample.name}.json", fixture.encode())
                case = replace(sample.case(), path=path)
                result.replay = replay_command(case, failing.spec, settings)
                shapes = ", ".join(f"{name} {tensor}" for name, tensor in case.call.inputs.items())
                lines = [f"shrunk to {shapes}, saved as {path}", *explanation(result)]
            elif fuzzing.sanitizing:
                lines = [*sanitizer_lines(fuzzing.sanitizing.summary())]
            results += fuzzing.results
            counts = Counter(
                each.status + f" on {each.backend}" * (each.backend != worker.spec.name)
                for each in fuzzing.results
            )
            print(f"{space.op.name}: {', '.join(f'{n} {status}' for status, n in counts.items())}")
            print("".join(f"    {printable(line)}\n" for line in lines), end="", flush=True)
    conclude(Report(devices={worker.spec.name: worker.description}, results=results))
