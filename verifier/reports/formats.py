"""The kinds of report file: how each is written, and how one is told from any other file."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from opgauge.reports.html import bench_page, page
from opgauge.reports.junit import junit
from opgauge.results import Report

_HEAD_BYTES = 512
"""Enough to hold a page's title, or the root of an XML file."""


@dataclass(frozen=True)
class Format:
    name: str
    render: Callable[[Any], str]
    recognises: Callable[[Path], bool]


def _has_keys(keys: set[str], path: Path) -> bool:
    if not _has_in_head(b"{", path):
        return False
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return False
    return isinstance(document, dict) and document.keys() >= {
        "version",
        "devices",
        "results",
        *keys,
    }


def _has_in_head(mark: bytes, path: Path) -> bool:
    with path.open("rb") as file:
        return mark in file.read(_HEAD_BYTES)


JSON = Format("a JSON report of `verify`", Report.as_json, partial(_has_keys, {"profile"}))
JUNIT = Format(
    "a JUnit report of `verify`", junit, partial(_has_in_head, b'<testsuites name="opgauge"')
)
HTML = Format(
    "a page of results",
    lambda report: page({"": report}),
    partial(_has_in_head, b"<title>opgauge results</title>"),
)
BENCH_JSON = Format("a JSON report of `bench`", Report.as_json, partial(_has_keys, {"software"}))
BENCH_HTML = Format(
    "a page of benchmarks",
    lambda report: bench_page({"": report}),
    partial(_has_in_head, b"<title>opgauge benchmarks</title>"),
)
