"""Writing cases as safetensors, for kernels in any language."""

import json
from pathlib import Path

from safetensors.numpy import save_file

from opgauge.backends.stored import file_of
from opgauge.cases.case import Case
from opgauge.judge.judge import Judge, Rules


def export_case(case: Case, folder: Path, rules: Rules) -> Path:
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
        "attrs": json.dumps(call.attrs),
        "outputs": json.dumps(outputs),
    }
    path = file_of(folder, call)
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, path, metadata)
    return path
