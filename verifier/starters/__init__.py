"""A plain float32 launch file and shader for each op, for `opgauge new` to write.

A file in ops/ is the body of `main`. It may set `params`, `values`, `when` and `width`, which
is what gives each row a workgroup of its own.
"""

from pathlib import Path

from jinja2 import Environment, PackageLoader, TemplateNotFound

from opgauge.spec.errors import InvalidInput
from opgauge.spec.signature import Signature

_TEMPLATES = Environment(
    loader=PackageLoader(__name__, ""),
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def write_starter(op: Signature, folder: Path) -> list[Path]:
    try:
        own = _TEMPLATES.get_template(f"ops/{op.id}.wgsl").make_module({"op": op})
    except TemplateNotFound:
        raise InvalidInput(f"there is no starter for {op.name}") from None
    settings = {"params": {}, "values": {}, **vars(own)}
    body = str(own).strip("\n")
    paths = [folder / "launch.toml", folder / "kernel.wgsl"]
    for path in filter(Path.exists, paths):
        raise InvalidInput(f"{path} already exists")
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        text = _TEMPLATES.get_template(path.name).render(settings, op=op, body=body)
        path.write_text(text, encoding="utf-8")
    return paths
