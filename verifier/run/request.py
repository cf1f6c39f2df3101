"""The options of `verify` that each job needs, as plain data, from which it finds the cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opgauge.cases.selection import Selection
from opgauge.cases.steering import Steering
from opgauge.functions.finding import find_op
from opgauge.run.plugins import load_plugins
from opgauge.run.targets import Targets


@dataclass(frozen=True)
class Request:
    targets: Targets
    plugins: Sequence[Path]
    paths: Sequence[Path]
    op: str | None
    backward: bool
    keyword: str | None
    names: Sequence[str]
    suites: Sequence[str]
    when: str | None
    dtypes: Sequence[str]
    attrs: Sequence[str]
    dims: Sequence[str]
    max_bytes: int | None
    jobs: int | None

    @property
    def is_sampled(self) -> bool:
        return not any([self.op, self.targets.kernel, self.targets.outputs, self.is_narrowed])

    @property
    def is_narrowed(self) -> bool:
        """To some of an op's cases."""
        filters = self.keyword, self.names, self.when, self.dtypes, self.attrs, self.dims
        return any([self.paths, self.suites, *filters])

    def selection(self) -> Selection:
        """This loads the user's plug-ins and reference."""
        load_plugins(self.plugins)
        steering = Steering.parse(
            self.dtypes, self.attrs, self.dims, self.when, self.targets.launch
        )
        op, steering = find_op(self.targets.op(self.op), steering, self.backward, self.max_bytes)
        return Selection(
            self.paths,
            op,
            self.keyword,
            self.names,
            self.max_bytes,
            self.suites,
            sampled=self.is_sampled,
            steering=steering,
        )
