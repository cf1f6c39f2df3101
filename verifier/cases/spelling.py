"""Telling a misspelt name, which is an error, from a real one that is only unsupported."""

import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files

from opgauge.spec.dtypes import DTYPES
from opgauge.spec.errors import InvalidInput, located, near_miss, slip_for
from opgauge.spec.fixture import CaseSpec, InputSpec, OutputSpec
from opgauge.spec.generators import KINDS
from opgauge.spec.signature import Signature

DISTS = ("normal", "uniform")
OP_ID = re.compile(r"(ai|com)(\.[a-z]+)+\.[A-Z]\w*")

_REAL = tomllib.loads(files("opgauge.spec").joinpath("real_names.toml").read_text("utf-8"))
_FEATURES, _LIMITS = _REAL["features"].split(), _REAL["limits"].split()
_OPS = {domain: names.split() for domain, names in _REAL["ops"].items()}

_REAL_DTYPE = re.compile(
    r"bool|string|double|q?u?int([1-8]|16|32|64|128)|tfloat32|float(8|64|128)"
    r"|complex(32|64|128)|float[468]_?e\dm\d[a-z0-9_]*"
)
_DTYPE_PREFIXES = {"f": "float", "fp": "float", "bf": "bfloat", "i": "int", "u": "uint"}
_DTYPE_WORDS = {"float": "float32", "single": "float32", "half": "float16", "long": "int64"}
_REAL_ACTIVATIONS = ("elu", "celu", "gelu", "relu", "selu", "silu")
"""Values of an attribute that are a keystroke from one another."""


def check_spelling(case: CaseSpec, op: Signature) -> None:
    """Runs first, so that something unsupported in a case cannot hide a slip in it."""
    for side, tensors in (("inputs", case.inputs), ("outputs", case.outputs)):
        for name, tensor in tensors.items():
            with located(f"{side}.{name}"):
                _check_tensor(tensor)
    attrs = {attr.name: attr for attr in op.attrs}
    for name, value in case.attrs.items():
        with located("attrs"):
            _refuse("attribute", name, near_miss(name, attrs))
        words = [each for each in getattr(attrs.get(name), "values", ()) if isinstance(each, str)]
        if isinstance(value, str) and value not in _REAL_ACTIVATIONS and value not in words:
            with located(f"attrs.{name}"):
                _refuse("value", value, slip_for(value, words))
    with located("requires"):
        for name in case.requires.features:
            meant = near_miss(name, _FEATURES) or slip_for(f"shader-{name}", _FEATURES)
            _refuse("feature", name, meant)
        for name in case.requires.limits:
            _refuse("limit", name, near_miss(name, _LIMITS))


def check_op_spelling(name: str, defined: Sequence[str]) -> None:
    """`name` is an id or a bare name that is not among the `defined` ids."""
    if is_real_op(name):
        return
    domain, _, bare = name.rpartition(".")
    domains = {each.rpartition(".")[0] for each in defined} | _OPS.keys()
    meant_domain = slip_for(domain, sorted(domains))
    if domain and not meant_domain:  # Someone's own, whose plug-in is not loaded.
        return
    ids = [*(f"{each}.{op}" for each, ops in _OPS.items() for op in ops), *defined]
    # Later entries win: those that are defined, and above all those of the same domain.
    ids.sort(key=lambda each: each.rpartition(".")[0] == meant_domain)
    by_bare = {each.rpartition(".")[2]: each for each in ids}
    ours = [each.rpartition(".")[2] for each in defined]
    meant = bare if bare in by_bare else near_miss(bare, ours) or slip_for(bare, by_bare)
    _refuse("op", name, by_bare[meant] if meant else None)


def is_real_op(name: str) -> bool:
    domain, _, bare = name.rpartition(".")
    return any(bare in ops for each, ops in _OPS.items() if domain in ("", each))


def _check_tensor(tensor: InputSpec | OutputSpec) -> None:
    if tensor.dtype and tensor.dtype not in DTYPES and not _REAL_DTYPE.fullmatch(tensor.dtype):
        _refuse("dtype", tensor.dtype, _meant_dtype(tensor.dtype))
    if tensor.dist:
        _refuse("dist", tensor.dist, slip_for(tensor.dist, DISTS))
    if tensor.data and tensor.data.kind not in KINDS:
        _refuse("generator", tensor.data.kind, slip_for(tensor.data.kind, KINDS))


def _meant_dtype(given: str) -> str | None:
    plain = given.lower().rpartition(".")[2]  # As in torch.float32.
    if short := re.fullmatch(r"(f|fp|bf|i|u)(16|32|64)", plain):
        return _DTYPE_PREFIXES[short[1]] + short[2]
    if _REAL_DTYPE.fullmatch(plain):
        return plain
    return _DTYPE_WORDS.get(plain) or near_miss(plain, DTYPES)


def _refuse(kind: str, given: str, meant: str | None) -> None:
    if meant not in (None, given):
        raise InvalidInput(f"unknown {kind} {given!r}; did you mean {meant!r}?")
