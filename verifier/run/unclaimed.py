"""The files in a folder of `--outputs` that no selected case has read."""

from collections.abc import Sequence
from pathlib import Path

from opgauge.backends.stored import CaseFiles
from opgauge.cases.case import Case, UnsupportedCase
from opgauge.cases.loading import Loaded
from opgauge.cases.selection import Selection
from opgauge.reports.text import counted


def unclaimed(
    folder: Path, selection: Selection, cases: Sequence[Case | UnsupportedCase]
) -> Loaded:
    """Their cases, such as those of a steered export, built from the names alone."""
    found, files = Loaded(), CaseFiles(folder)
    for op_id in dict.fromkeys(case.op_id for case in cases if isinstance(case, Case)):
        names = files.others(op_id, (case.name for case in cases if case.op_id == op_id))
        built = {name: selection.by_name(op_id, name) for name in names}
        found.cases += filter(None, built.values())
        if unknown := [name for name, case in built.items() if case is None]:
            files_left = f"{counted(len(unknown), 'file')} in {folder / op_id}"
            found.warnings.append(f"no case reads {files_left}, such as that of {unknown[0]}")
    return found
