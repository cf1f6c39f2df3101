"""A plain launch file and shader for each op, for `opgauge new` to copy."""

from pathlib import Path

from opgauge.spec.errors import InvalidInput
from opgauge.spec.signature import Signature

_HERE = Path(__file__).parent


def write_starter(op: Signature, folder: Path) -> list[Path]:
    own = _HERE / op.name
    if not own.is_dir():
        raise InvalidInput(f"there is no starter for {op.name}")
    shader = (own / "kernel.wgsl").read_text(encoding="utf-8")
    # The copy stands alone, as plain WGSL.
    shader = shader.replace('#include "../sum.wgsl"\n', (_HERE / "sum.wgsl").read_text("utf-8"))
    files = {
        folder / "launch.toml": (own / "launch.toml").read_text(encoding="utf-8"),
        folder / "kernel.wgsl": shader,
    }
    for path in filter(Path.exists, files):
        raise InvalidInput(f"{path} already exists")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text, encoding="utf-8")
    return list(files)
