"""Writing cases as safetensors, for kernels in any language."""

import json
import tempfile
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import save_file

from opgauge.cases.case import Case
from opgauge.judge.judge import Judge, Rules
from opgauge.spec.errors import InvalidInput


def export_case(case: Case, path: Path, rules: Rules) -> None:
    """The file appears whole, or not at all."""
    if case.overflow:
        raise InvalidInput(f"case {case.name!r} is huge, so it can be sampled but not exported")
    call, inputs = case.call, case.make_inputs()
    tensors = {f"input.{name}": array for name, array in inputs.items()}
    for name, expected in Judge(call, inputs, rules=rules).expected().items():
        tensors |= {f"expected.{name}": expected.value, f"bound.{name}": expected.bound}
    outputs = {
        name: {"dtype": each.dtype, "shape": each.shape} for name, each in call.outputs.items()
    }
    metadata = {
        "version": "1",
        "op": call.op.id,
        "case": case.name,
        "profile": rules.profile.name,
        "accumulate": rules.profile.accumulate,
        "attrs": json.dumps(call.attrs),
        "outputs": json.dumps(outputs),
    }
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".opgauge-", dir=path.parent) as folder:
            save_file(tensors, draft := Path(folder, "draft"), metadata)
            draft.replace(path)
    except (OSError, SafetensorError) as error:
        raise InvalidInput(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None
