"""One self-contained web page for any number of runs. Its parts are in the folder `web`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from opgauge.bench.results import BenchReport
from opgauge.reports.columns import columns_of
from opgauge.reports.coverage import coverage, objections
from opgauge.reports.page_data import page_data
from opgauge.reports.ratios import SideBySide
from opgauge.reports.summary import closing_lines, coverage_lines, inputs_of
from opgauge.reports.text import counted, printable
from opgauge.results import Report, RunReport

_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
_TEMPLATES.globals |= {
    "asset": lambda name: Markup(files(__package__).joinpath("web", name).read_text("utf-8")),
    "counted": counted,
}


def page(runs: Mapping[str, RunReport]) -> str:
    """The runs are by the names of their files."""
    columns = columns_of(runs)
    by_column = [column.report.results_of(column.backend) for column in columns]
    return _TEMPLATES.get_template("results.html").render(
        objections=[*_objections(runs)],
        total=Counter(result.outcome for results in by_column for result in results),
        backends=[
            (column, Counter(r.outcome for r in results), coverage_lines(coverage(results), False))
            for column, results in zip(columns, by_column, strict=True)
        ],
        closing={run: [*closing_lines(report)] for run, report in runs.items()},
        data=page_data(runs, columns),
    )


def bench_page(runs: Mapping[str, BenchReport]) -> str:
    return _TEMPLATES.get_template("bench.html").render(
        objections=[*_objections(runs)], table=SideBySide.of(columns_of(runs)), inputs_of=inputs_of
    )


def _objections(runs: Mapping[str, Report]) -> Iterator[str]:
    for run, report in runs.items():
        yield from (f"{run}: {each}" if len(runs) > 1 else each for each in objections(report))
