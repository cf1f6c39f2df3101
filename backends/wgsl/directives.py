"""Fitting a shader to a device, and telling a device's limits from a shader's mistakes."""

import re
from collections.abc import Collection

from opgauge.backends.interface import CompileError, Device
from opgauge.backends.wgsl.plan import Pass
from opgauge.spec.errors import Unsupported

F16_SYNTAX = r"\b(f16|vec[234]h|mat[234]x[234]h|\d[\d.]*([eE][+-]?\d+)?h)\b"
# For each extension: the feature that it needs, and the syntax that uses it.
_EXTENSIONS = {
    "f16": ("shader-f16", F16_SYNTAX),
    "subgroups": (
        "subgroups",
        r"\b(subgroup[A-Z]|quad(Broadcast|Swap))\w*\s*\(|@builtin\s*\(\s*(num_subgroups|subgroup_)",
    ),
}
_DIRECTIVE = re.compile(r"\b(enable|requires)\s+([\w\s,]+);")
_OVER_A_LIMIT = re.compile(r"\blimit\b|exceeds the maximum|larger than the maximum allowed")


def without_comments(source: str) -> str:
    """Blank out comments, which may nest, and keep every line and column in its place."""
    kept, depth, position = [], 0, 0
    while found := re.compile(r"/\*|\*/" if depth else r"/\*|//.*").search(source, position):
        before = source[position : found.start()]
        kept += [_blank(before) if depth else before, _blank(found[0])]
        depth += {"/*": 1, "*/": -1}.get(found[0], 0)
        position = found.end()
    return "".join(kept) + source[position:]


def shader_body(source: str) -> str:
    """Without comments and directives, which may name what the code never uses."""
    return _DIRECTIVE.sub("", without_comments(source))


def fit_directives(source: str, device: Device, implied: Collection[str] = ()) -> str:
    """Drop the `implied` extensions, and those that the device lacks and the code never uses."""
    code = without_comments(source)
    body, dropped = _DIRECTIVE.sub("", code), set(implied)
    for extension, (feature, usage) in _EXTENSIONS.items():
        if feature not in device.features:
            if re.search(usage, body):
                raise Unsupported(f"the shader needs {feature}, which the device lacks")
            dropped.add(extension)

    def rewrite(directive: re.Match[str]) -> str:
        names = [name for name in re.findall(r"\w+", directive[2]) if name not in dropped]
        return (f"{directive[1]} {', '.join(names)};" if names else "") + "\n" * directive[0].count(
            "\n"
        )

    return _DIRECTIVE.sub(rewrite, code)


def rejection(step: Pass, message: str, in_source: bool) -> Exception:
    """The exception for a shader that was turned down, for its text or else as a pipeline."""
    message = "\n".join(line.rstrip() for line in message.splitlines() if line.strip())
    if not in_source and _OVER_A_LIMIT.search(message):
        return Unsupported(f"the shader is beyond the device's limits: {' '.join(message.split())}")
    file = step.origin(len(step.origins)).rpartition(":")[0]
    return CompileError(f"{file} does not compile: {message}")


def _blank(text: str) -> str:
    return re.sub(r".", " ", text)
