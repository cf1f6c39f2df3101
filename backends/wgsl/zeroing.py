"""Making a shader clear its own workgroup memory. WGSL promises zeros, and wgpu gives none."""

import math
from collections.abc import Iterator
from contextlib import suppress

from opgauge.backends.wgsl.language.module import Module, builtin_of
from opgauge.backends.wgsl.language.types import Array, Atomic, Struct, Type
from opgauge.backends.wgsl.plan import Pass
from opgauge.backends.wgsl.splicing import spliced
from opgauge.backends.wgsl.syntax.tokens import WgslError
from opgauge.spec.errors import Unsupported

_CLEAR, _INDEX, _ITEM = "opgauge_clear", "opgauge_index", "opgauge_item"
_BUILTIN = "local_invocation_index"


def with_zeroing(step: Pass) -> str:
    with suppress(WgslError, Unsupported):  # The compiler will say what is wrong.
        module = Module(step.source, step.constants)
        names = [each.name for each in module.variables_of(step.entry) if each.space == "workgroup"]
        if names:
            index = _own_index(module, step.entry)
            parameter = "" if index else f"@builtin({_BUILTIN}) {_INDEX}: u32, "
            function, call = _function(module, names, step.entry), f"{_CLEAR}({index or _INDEX});"
            return spliced(step.source, module.entries[step.entry], function, parameter, first=call)
    return step.source


def _own_index(module: Module, entry: str) -> str | None:
    """An entry point may ask for a built-in value only once."""
    for parameter in module.entries[entry].parameters:
        if builtin_of(parameter) == _BUILTIN:
            return parameter.text
        if parameter.type and parameter.type.text in module.declarations:
            type = module.meaning(parameter.type.text)
            for field in type.fields if isinstance(type, Struct) else ():
                if field.builtin == _BUILTIN:
                    return f"{parameter.text}.{field.name}"
    return None


def _function(module: Module, names: list[str], entry: str) -> str:
    invocations, lines = math.prod(module.workgroup_size(entry)), []
    for name in names:
        for place, count, type in _leaves(name, module.type_of(name)):
            is_atomic = isinstance(type, Atomic)
            store = f"atomicStore(&{place}, 0)" if is_atomic else f"{place} = {type}()"
            header = f"var {_ITEM} = {_INDEX}; {_ITEM} < {count}u; {_ITEM} += {invocations}u"
            lines.append(f"for ({header}) {{ {store}; }}")
    return "\n".join([f"fn {_CLEAR}({_INDEX}: u32) {{", *lines, "workgroupBarrier();", "}"])


def _leaves(name: str, whole: Type) -> Iterator[tuple[str, int, Type]]:
    """Each part that is no array or struct: its place in terms of an item's number, and how many.

    The innermost index varies fastest, so that neighbouring invocations clear neighbours.
    """
    pending: list[tuple[str, tuple[int, ...], Type]] = [(name, (), whole)]
    while pending:
        path, counts, type = pending.pop()
        if isinstance(type, Array):
            pending.append((path + "[{}]", (*counts, type.count), type.element))
        elif isinstance(type, Struct):
            pending += [(f"{path}.{field.name}", counts, field.type) for field in type.fields]
        else:
            indices = [
                f"{_ITEM} / {math.prod(counts[depth + 1 :])}u % {count}u"
                for depth, count in enumerate(counts)
            ]
            yield path.format(*indices), math.prod(counts), type
