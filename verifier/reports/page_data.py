"""What the page of results embeds. All is worded and grouped here, and its script only draws."""

import json
import zlib
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from opgauge.judge.picture import LEVELS, WRONG
from opgauge.reports.causes import group_failures
from opgauge.reports.columns import Column, aligned
from opgauge.reports.listings import Listings
from opgauge.reports.summary import attribute, headline, inputs_of
from opgauge.reports.text import explanation, printable
from opgauge.results import OutputResult, Picture, Result, RunReport


def page_data(
    runs: Mapping[str, RunReport], columns: Sequence[Column[RunReport]]
) -> dict[str, Any]:
    by_column = [column.report.results_of(column.backend) for column in columns]
    rows = aligned(by_column)
    rows.sort(key=lambda row: not any(result.is_bad for result in row.values()))
    where = {id(r): (n, column) for n, row in enumerate(rows) for column, r in row.items()}
    groups = [group for report in runs.values() for group in group_failures(report.results)]
    groups.sort(key=lambda group: -len(group.results))
    cause_of = {id(each): n for n, group in enumerate(groups) for each in group.results}
    listings, names = Listings(runs), _op_names(rows)

    def cell(column: int, result: Result) -> dict[str, Any]:
        lines = explanation(result, with_replay=False)
        optional = {
            "replay": printable(result.replay or ""),
            "findings": listings.quoted_in(columns[column].run, lines),
            "pictures": [_picture(each, each.picture) for each in result.outputs if each.picture],
        }
        return {
            "column": column,
            "outcome": result.outcome,
            "lines": [*map(printable, lines)],
            "cause": cause_of.get(id(result)),
        } | {key: value for key, value in optional.items() if value}

    def case(row: dict[int, Result]) -> dict[str, Any]:
        first = max(row.values(), key=lambda result: bool(result.shapes))
        attrs = (
            f"{name} {attribute(value)}" for name, value in first.attrs.items() if value is not None
        )
        return {
            "op": printable(names[first.op]),
            "name": printable(first.case),
            "dtype": printable(first.dtype or ""),
            "inputs": printable("; ".join(filter(None, [inputs_of(first), ", ".join(attrs)]))),
            "differs": len({each.status for each in row.values() if each.was_judged}) > 1,
            "results": [cell(*pair) for pair in row.items()],
        }

    causes: list[dict[str, Any]] = []
    for group in groups:
        row, column = where[id(group.smallest)]
        title = printable(headline(group, columns[column].label))
        about = {"title": title, "remarks": [*map(printable, group.remarks)]}
        causes.append(about | {"count": len(group.results), "row": row, "column": column})
    return {
        "columns": [printable(column.label) for column in columns],
        "causes": causes,
        "cases": [*map(case, rows)],
        "files": listings.files,
        "findings": listings.findings,
        "levels": LEVELS,
        "firstWrongLevel": WRONG,
    }


def _op_names(rows: Sequence[dict[int, Result]]) -> dict[str, str]:
    """Without the domain, unless two ops share a name."""
    names = {result.op: result.op_name for row in rows for result in row.values()}
    uses = Counter(names.values())
    return {op: name if uses[name] == 1 else op for op, name in names.items()}


def _picture(output: OutputResult, picture: Picture) -> dict[str, Any]:
    """Its cells are most of a page's size, so they stay compressed until they are drawn."""
    grid = json.dumps({"cells": picture.cells, "wrong": picture.wrong})
    return picture.model_dump(exclude={"cells", "wrong"}) | {
        "name": printable(output.name),
        "worst": output.worst and output.worst.index,
        "grid": b64encode(zlib.compress(grid.encode(), level=1)).decode(),
    }
