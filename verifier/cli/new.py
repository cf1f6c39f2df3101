"""`opgauge new`"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument


def new(
    op: Annotated[str, Argument(metavar="OP", help="The op's id or name.")],
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write. Nothing is replaced.")],
) -> None:
    """Write a working launch file and WGSL shader to start from."""
    from opgauge.reference.ops.registry import find
    from opgauge.starters import write_starter

    for path in write_starter(find(op), folder):
        print(f"wrote {path}")
    print(f"next: verify --backend wgpu --kernel {shlex.quote(str(folder / 'launch.toml'))}")
