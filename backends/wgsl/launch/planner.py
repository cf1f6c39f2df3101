"""Turning a launch file, a call and a device into a plan."""

import shlex
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from opgauge.backends.interface import Device, Fault
from opgauge.backends.wgsl.language.module import Global
from opgauge.backends.wgsl.launch.abilities import Abilities
from opgauge.backends.wgsl.launch.commands import printed_shader, refuse_commands
from opgauge.backends.wgsl.launch.model import LaunchFile, PassSpec
from opgauge.backends.wgsl.launch.preprocess import preprocess
from opgauge.backends.wgsl.launch.scope import Scope, UniformName
from opgauge.backends.wgsl.launch.shader import Shader, read_shader
from opgauge.backends.wgsl.launch.uniforms import pack
from opgauge.backends.wgsl.plan import Grid, Pass, Plan, Slot, Storage, Uniform
from opgauge.spec.errors import InvalidInput, Unsupported, located
from opgauge.spec.expressions import BufferName, evaluate
from opgauge.spec.signature import Call
from opgauge.spec.views import View

_UNUSED = BufferName("placeholder", present=False)


@dataclass(frozen=True)
class Launch:
    path: Path
    file: LaunchFile
    allow_commands: bool = False

    def __post_init__(self) -> None:
        if not self.allow_commands:
            refuse_commands(self.path, self.file)

    @cached_property
    def _abilities(self) -> Abilities:
        return Abilities(self.file)

    @property
    def reads_device(self) -> bool:
        return self._abilities.reads_device

    def views_for(self, call: Call) -> dict[str, View]:
        return self._abilities.views_for(call)

    def slots_for(self, call: Call) -> set[str]:
        return self._abilities.slots_for(call)

    def plan(self, call: Call, device: Device) -> Plan:
        file = self.file
        self._abilities.check_dtypes(call)
        try:
            with located(str(self.path)):
                with located("when"):
                    if not evaluate(file.when or True, Scope(file, call, device)):
                        raise Unsupported(f"the launch file's condition is false: {file.when}")
                planned = _filled(call) if call.is_empty else call
                return _Planner(self.path.parent, file, planned, device).plan()
        except InvalidInput as error:
            if call.is_empty:  # A launch file need not allow for dividing by an extent of 0.
                raise Unsupported(f"the case is empty, and has no plan: {error}") from None
            raise


def check_outputs_are_bound(plan: Plan, call: Call) -> None:
    """Call it after compiling, so that a shader's own mistakes are reported first."""
    written = {
        plan.in_place.get(each.buffer, each.buffer) for each in plan.storage if each.writable
    }
    for name, output in call.outputs.items():
        if (output.size or call.is_empty) and name not in (*written, *call.op.optional):
            raise Fault(f"unwritten output: no pass binds {name} to a variable that it writes")


def _filled(call: Call) -> Call:
    """An empty call with 1 for each extent of 0. Its shaders are compiled, and never launched."""
    inputs, outputs = (
        {name: replace(t, shape=tuple(n or 1 for n in t.shape)) for name, t in tensors.items()}
        for tensors in (call.inputs, call.outputs)
    )
    return replace(call, inputs=inputs, outputs=outputs)


@dataclass
class _Planner:
    folder: Path
    file: LaunchFile
    call: Call
    device: Device
    scratch: dict[str, int] = field(default_factory=dict)
    zeroed: set[str] = field(default_factory=set)

    def plan(self) -> Plan:
        self.scope = Scope(self.file, self.call, self.device)
        self.aliased = self._aliases()
        self.zeroed |= {self.scope.buffer(name).name for name in self.file.zeroed}
        passes = []
        for number, spec in enumerate(self.file.passes):
            with located(f"pass[{number}]"):
                if self._evaluate("when", spec.when or True):
                    passes.append(self._pass(spec))
        if not passes:
            raise Unsupported("no pass of the launch file applies")
        in_place = {input: output for output, input in self.aliased.items()}
        tunables = frozenset(self.file.tunables)
        return Plan(tuple(passes), self.scratch, tunables, in_place, frozenset(self.zeroed))

    def _evaluate(self, key: str, expression: Any) -> Any:
        with located(key):
            return evaluate(expression, self.scope)

    def _aliases(self) -> dict[str, str]:
        aliased = {}
        for pair in self.file.in_place.items():
            output, input = (self.scope.buffer(name).name for name in pair)
            if output in self.call.outputs:
                if self.call.tensor_bytes[output] != self.call.tensor_bytes.get(input):
                    raise Unsupported(
                        f"{output} cannot be written over {input}: their sizes differ"
                    )
                aliased[output] = input
        return aliased

    def _pass(self, spec: PassSpec) -> Pass:
        defines = self._evaluate("defines", self.file.defines | spec.defines)
        include = tuple(self.folder / each for each in self.file.include)
        if spec.shader is None:
            command = self._evaluate("command", spec.arguments)
            path = printed_shader(command, self.folder)
            source = preprocess(path, defines, (self.folder, *include))
            printed = replace(source.files[0], printed_by=shlex.join(command))
            files = (printed, *source.files[1:])
        else:
            source = preprocess(self.folder / spec.shader, defines, include)
            files = source.files
        shader = read_shader(source, spec.entry, self._evaluate("constants", spec.constants))
        shader.check_limits(self.device)
        with located("bindings"):
            bindings = self._bindings(spec.bindings, shader)
        with located("immediates"):
            immediates = self._immediates(spec.immediates, shader)
        grid = self._grid(spec)
        return replace(
            shader.step, bindings=bindings, grid=grid, immediates=immediates, files=files
        )

    def _grid(self, spec: PassSpec) -> Grid:
        given = self._evaluate("dispatch", spec.dispatch)
        counts = list(given) if isinstance(given, list | tuple) else [given]
        if len(counts) == 1 and isinstance(counts[0], list):
            [counts] = counts
        whole = all(isinstance(n, int | float) and n >= 0 and n % 1 == 0 for n in counts)
        if not whole or not 1 <= len(counts) <= 3:
            raise InvalidInput(f"dispatch: expected one to three whole numbers, got {given!r}")
        if max(counts) > (limit := self.device.limits["maxComputeWorkgroupsPerDimension"]):
            raise InvalidInput(
                f"dispatch: {counts} is past the limit of {limit:,} workgroups in a dimension; "
                "fold the grid with fold(), or leave such cases out with `when`"
            )
        x, y, z = [*map(int, counts), 1, 1][:3]
        return x, y, z

    def _bindings(self, given: list[Any], shader: Shader) -> dict[Slot, Storage | Uniform]:
        groups = given if given and all(isinstance(each, list) for each in given) else [given]
        used = {each.slot: each for each in shader.used("storage", "uniform") if each.slot}
        declared = {each.slot: each for each in shader.declared if each.slot}
        bindings: dict[Slot, Storage | Uniform] = {}
        for group in sorted({group for group, _ in used}):
            own = _in_group(group, used)
            if not 0 <= group < len(groups):
                raise InvalidInput(
                    f"{own[min(own)].name} is in group {group}; give a list for each group from 0, "
                    'as in [["X", "Y"], ["params"]]'
                )
            targets = [self._target(each) for each in groups[group]]
            by_number = _number(targets, _in_group(group, declared), own)
            for number, variable in own.items():
                with located(
                    f"{f'@group({group}) ' * bool(group)}@binding({number}) {variable.name}"
                ):
                    bindings[group, number] = self._binding(by_number[number], variable, shader)
        _check_aliasing([each for each in bindings.values() if isinstance(each, Storage)])
        return bindings

    def _target(self, given: Any) -> Any:
        return self.scope.buffer(given) if isinstance(given, str) else given

    def _binding(self, target: Any, variable: Global, shader: Shader) -> Storage | Uniform:
        is_uniform = variable.space == "uniform"
        # "None" for a uniform that the shader reads is a mistake, and no buffer of zeros.
        if isinstance(target := target if is_uniform else target or _UNUSED, BufferName):
            measured = variable.name in shader.measured and not is_uniform
            least = shader.size_of(variable)
            return Storage(self._buffer(target), variable.writable, measured, least, is_uniform)
        data = self._packed(target, variable, shader, "a tensor, a scratch buffer or a table")
        kind = Storage("", variable.writable, is_uniform=is_uniform).kind
        return Uniform(data + bytes(-len(data) % 16), kind)

    def _immediates(self, given: Any, shader: Shader) -> bytes:
        for variable in shader.used("immediate"):
            wanted = f"a table for var<immediate> {variable.name}"
            data = self._packed(self._target(given), variable, shader, wanted)
            return data + bytes(-len(data) % 4)
        return b""

    def _packed(self, target: Any, variable: Global, shader: Shader, wanted: str) -> bytes:
        if isinstance(target, UniformName):
            table = self._evaluate(f"uniforms.{target.name}", self.file.uniforms[target.name])
        elif isinstance(target, dict):
            table = evaluate(target, self.scope)
        else:
            raise InvalidInput(f"expected {wanted}, got {getattr(target, 'name', target)!r}")
        return pack(table, shader.type_of(variable), shader.fields_read, isinstance(target, dict))

    def _buffer(self, target: BufferName) -> str:
        name = target.name
        if name in self.file.scratch:
            size = self._evaluate(f"scratch.{name}", self.file.scratch[name])
            if not isinstance(size, int) or size < 0:
                raise InvalidInput(f"scratch.{name}: expected a size in bytes, got {size!r}")
            self.scratch[name] = size
        elif not target.present:
            # Hosts bind a dummy for an absent tensor. This one has room for any of them.
            largest = (max(4 * each.size, each.nbytes) for each in self.call.tensors.values())
            self.scratch[name] = max(largest)
            self.zeroed.add(name)
        return self.aliased.get(name, name)


def _in_group(group: int, variables: dict[Slot, Global]) -> dict[int, Global]:
    return {slot[1]: each for slot, each in sorted(variables.items()) if slot[0] == group}


def _number(
    targets: list[Any], declared: dict[int, Global], used: dict[int, Global]
) -> dict[int, Any]:
    """Match a group's list with binding numbers, which may have gaps or depend on `#if`."""
    present = [each for each in targets if getattr(each, "present", True)]
    for numbers, listed in ((declared, targets), (declared, present), (used, targets)):
        if len(numbers) == len(listed):
            return dict(zip(numbers, listed, strict=True))
    if all(0 <= number < len(targets) for number in used):
        return dict(enumerate(targets))
    names = ", ".join(f"{number}: {variable.name}" for number, variable in declared.items())
    raise InvalidInput(f"{len(targets)} are listed, but the shader declares {names}")


def _check_aliasing(bindings: list[Storage]) -> None:
    for binding in bindings:
        if binding.writable and sum(other.buffer == binding.buffer for other in bindings) > 1:
            raise InvalidInput(f"WebGPU forbids binding {binding.buffer} twice if it is written")
