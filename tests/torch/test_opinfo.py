"""Holds the rules for ATen ops to PyTorch's own OpInfo samples, and to the cases in cases_*.py.

A sample that calls an op without a rule is left out. Any other must import and give PyTorch's
values, unless opinfo_exceptions.toml gives a reason.
"""

import functools
import importlib
import os
import re
import tomllib
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest
import torch
from recording import Recording, graph_json, record
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

import sartor
from sartor import _native

HERE = Path(__file__).parent
EXCEPTIONS = tomllib.loads((HERE / "opinfo_exceptions.toml").read_text())
EXCUSED = [re.compile(entry["match"]) for entry in EXCEPTIONS["failures"]]
OPINFOS = {op.full_name: op for op in op_db if op.full_name not in EXCEPTIONS["not_run"]}
# Each is a generator of calls without arguments.
CASES = {
    name.removeprefix("case_"): function
    for path in sorted(HERE.glob("cases_*.py"))
    for name, function in vars(importlib.import_module(path.stem)).items()
    if name.startswith("case_")
}
# All samples run in float32 and int32 as torch.export gives them. This many run in each other way.
FEW = 6
# This many of the first suite are compiled, and a third as many of each other suite.
COMPILED = int(os.environ.get("SARTOR_OPINFO_COMPILED", "3"))
# By element type, the relative error, and the share of the largest result that is allowed too.
TOLERANCES = {"float16": (4e-3, 2e-3), "bfloat16": (3e-2, 2e-2)}

Call = Callable[[], Any]
# The table's entries that the samples of each OpInfo or case reached.
reached: dict[str, set[str]] = {}


def spread(items: Sequence[Any], count: int) -> list[Any]:
    return [
        items[i]
        for i in sorted({(2 * k + 1) * len(items) // (2 * count) for k in range(count)})
        if items
    ]


def opinfo_calls(op: Any, dtype: torch.dtype, requires_grad: bool = False) -> list[Call]:
    if dtype not in op.supported_dtypes("cpu"):
        return []
    samples = op.sample_inputs("cpu", dtype, requires_grad=requires_grad, set_seed=False)
    return [functools.partial(op, s.input, *s.args, **s.kwargs) for s in samples]


def with_gradients(call: Any) -> Call:
    """Gives the gradients of the call's arguments."""
    arguments = tree_leaves((call.args, call.keywords))
    sources = [x for x in arguments if isinstance(x, torch.Tensor) and x.requires_grad]

    def gradients() -> Any:
        results = [y for y in tree_leaves(call()) if getattr(y, "requires_grad", False)]
        if not results or not sources:
            return []
        with torch.utils._python_dispatch._disable_current_modes():
            slopes = tree_map_only(torch.Tensor, torch.randn_like, results)
        return torch.autograd.grad(results, sources, slopes, allow_unused=True)

    return gradients


def suites(name: str) -> Iterator[tuple[str, str, Iterable[Call]]]:
    """Gives a label, the level at which to record, and the calls."""
    if name in CASES:
        yield "export", "export", CASES[name]()
        yield "autograd", "autograd", CASES[name]()
        return
    op = OPINFOS[name]
    floats = opinfo_calls(op, torch.float32)
    yield "export", "export", floats
    yield "autograd", "autograd", spread(floats, FEW)
    yield "core", "core", spread(floats, FEW)
    for alias in op.aliases:
        calls = [functools.partial(alias.op, *call.args, **call.keywords) for call in floats]
        yield f"alias {alias.name}", "export", spread(calls, FEW)
    yield "int32", "export", opinfo_calls(op, torch.int32)
    for dtype in (torch.bool, torch.int64, torch.float16, torch.bfloat16):
        yield str(dtype).removeprefix("torch."), "export", spread(opinfo_calls(op, dtype), FEW)
    if name.startswith("fft.") or not floats or name in EXCEPTIONS["complex"]:
        yield "complex64", "export", spread(opinfo_calls(op, torch.complex64), FEW)
    if op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cpu"):
        calls = spread(opinfo_calls(op, torch.float32, requires_grad=True), FEW)
        yield "backward", "autograd", map(with_gradients, calls)


def import_recordings(recordings: Sequence[Recording], is_symbolic: bool) -> tuple[Any, Any]:
    """Gives the graph, and by node the reason for each refusal."""
    graph = sartor.Graph()
    graph._handle, refused = _native.import_fx(graph_json(recordings, is_symbolic), [], {})
    return graph, {node: reason for node, _, reason in refused}


@functools.cache
def table_entry(target: str) -> str | None:
    """The entry that serves an op such as "aten.add_.Tensor", if any does."""
    table = _native.aten_ops()
    op, overload = target.rsplit(".", 1)
    names = [op, op.removesuffix("_"), op.removesuffix("_copy"), op.replace(".__i", ".__")]
    return next((e for name in names for e in (f"{name}.{overload}", name) if e in table), None)


def recorded(name: str) -> dict[str, list[Recording]]:
    """By suite, the recordings whose ops all have rules. Each is there once."""
    torch.manual_seed(0)
    by_label: dict[str, list[Recording]] = {}
    seen: set[str] = set()
    with warnings.catch_warnings(action="ignore"):
        for label, level, calls in suites(name):
            recordings = [record(call, level) for call in calls]
            recordings = [r for r in recordings if r.nodes and all(map(table_entry, r.targets))]
            by_label[label] = [r for r in recordings if str(r) not in seen]
            seen.update(map(str, recordings))
    reached[name] = {table_entry(t) for rs in by_label.values() for r in rs for t in r.targets}
    return by_label


def as_array(x: torch.Tensor) -> np.ndarray:
    is_bfloat16 = x.dtype == torch.bfloat16
    return x.view(torch.int16).numpy().view(ml_dtypes.bfloat16) if is_bfloat16 else x.numpy()


def difference(actual: np.ndarray, expected: np.ndarray, is_arbitrary: bool) -> str | None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"expected {expected.dtype}{expected.shape}, got {actual.dtype}{actual.shape}"
    if is_arbitrary:
        return None
    if expected.dtype.kind not in "biu":
        # A sum's rounding error goes with its largest terms, for which the largest result stands.
        relative, share = TOLERANCES.get(expected.dtype.name, (1e-4, 4e-6))
        actual, expected = (
            x.astype(complex if x.dtype.kind == "c" else float) for x in (actual, expected)
        )
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=4))
        wrong = ~np.isclose(actual, expected, relative, share * largest, equal_nan=True)
    else:
        wrong = actual != expected
    if not wrong.any():
        return None
    return f"{wrong.sum()} wrong values: expected {expected[wrong][:3]}, got {actual[wrong][:3]}"


def run(graph: Any, recordings: Sequence[Recording], device: str) -> Iterator[tuple[Any, str]]:
    program = sartor.compile(graph, device=device, threads=1, cache=False)
    inputs = {name: as_array(x) for r in recordings for name, x in r.inputs.items()}
    inputs["seed"] = np.array(1)
    outputs = iter(program.run({name: inputs[name] for name in program.inputs}).values())
    for recording in recordings:
        for expected in recording.expected.values():
            if text := difference(next(outputs), as_array(expected), recording.is_arbitrary):
                yield recording, text


def problems(recordings: list[Recording], device: str, is_symbolic: bool) -> list[tuple[Any, str]]:
    """Checks the recordings in one program, or if that fails as a whole, in halves."""
    if not recordings:
        return []
    try:
        graph, refused = import_recordings(recordings, is_symbolic)
        if not refused:
            return list(run(graph, recordings, device))
    except (sartor.Error, TypeError) as error:  # NumPy lacks some of PyTorch's types.
        if len(recordings) == 1:
            return [(recordings[0], f"failed: {error}")]
        halves = recordings[::2], recordings[1::2]
        return [found for half in halves for found in problems(half, device, is_symbolic)]
    found, others = [], []
    for recording in recordings:
        nodes = [node for node in recording.nodes if node["name"] in refused]
        if not nodes:
            others.append(recording)
        elif "has no rule" not in (reason := refused[nodes[0]["name"]]):
            found.append((recording, f"{nodes[0]['target']} refused: {reason}"))
    return found + problems(others, device, is_symbolic)


@pytest.mark.parametrize("name", [*OPINFOS, *CASES])
def test_samples(name: str, record_property: Any) -> None:
    by_label = recorded(name)
    if not any(by_label.values()):
        pytest.skip("each sample calls an op that has no rule")
    exported = next(recordings for recordings in by_label.values() if recordings)
    checks = [(label, recordings, "reference", False) for label, recordings in by_label.items()]
    checks.append(("symbolic", spread(exported, FEW), "reference", True))
    compiled = spread(exported, len(exported) if name in CASES else COMPILED)
    compiled += [
        r for rs in by_label.values() if rs is not exported for r in spread(rs, COMPILED // 3)
    ]
    checks.append(("compiled", compiled, "cpu", False))
    checks.append(("compiled symbolic", spread(exported, COMPILED // 3), "cpu", True))
    lines = []
    for label, recordings, device, is_symbolic in checks:
        record_property(label, len(recordings))
        for recording, text in problems(recordings, device, is_symbolic):
            line = f"{name} {label}: {text.splitlines()[0]} in {recording}"
            if not any(pattern.search(line) for pattern in EXCUSED):
                lines.append(line[:400])
    if lines:
        pytest.fail("\n".join([f"{len(lines)} failures, among them:", *spread(lines, 8)]), False)


def test_each_rule_is_reached() -> None:
    for name in [*OPINFOS, *CASES]:
        if name not in reached:
            recorded(name)
    elsewhere = re.compile("|".join(EXCEPTIONS["tested_elsewhere"]))
    missed = set(_native.aten_ops()).difference(*reached.values())
    assert " ".join(sorted(op for op in missed if not elsewhere.fullmatch(op))) == ""


def test_core_aten_has_rules() -> None:
    names = {s.name.removeprefix("aten::") for s in torch._C._jit_get_all_schemas()}
    packets = [getattr(torch.ops.aten, name, None) for name in names if "::" not in name]
    packets = [p for p in packets if isinstance(p, torch._ops.OpOverloadPacket)]
    overloads = [getattr(packet, name) for packet in packets for name in packet.overloads()]
    core = [str(op) for op in overloads if torch.Tag.core in op.tags]
    assert len(core) > 180
    assert " ".join(sorted(op for op in core if not table_entry(op))) == ""
