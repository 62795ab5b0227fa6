"""Checking a graph against an accelerator, and splitting it between that and the CPU."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

from numpy.typing import ArrayLike, NDArray

from sartor import _native
from sartor._export import ExportOptions, Target, native_options
from sartor._graph import Graph, checked_path, wrap_graph
from sartor._native import Error
from sartor._types import as_array


@dataclass(frozen=True)
class Violation:
    """One thing that keeps a model off a target."""

    kind: str
    """One of "invalid", "type", "limit" and "unsupported"."""
    node: str
    op: str
    """The TOSA operator that the source node became, if it became one."""
    rule: str
    limit: str
    actual: str
    advice: str
    message: str = field(repr=False)

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class CheckReport:
    target: str
    ok: bool
    operators: int
    violations: list[Violation]
    notes: list[str]
    """Where the TOSA form differs from the model, as in the types of its inputs."""

    def __str__(self) -> str:
        lines = [*map(str, self.violations), *(f"note: {note}" for note in self.notes)]
        verdict = "accepts it" if self.ok else f"has {len(self.violations)} violations"
        return "\n".join([*lines, f"{self.target} {verdict}"])


@dataclass(frozen=True)
class Region:
    name: str
    file: str
    module: bytes = field(repr=False)
    """What its .tosa file holds."""
    operators: int
    multiply_adds: int
    input_bytes: int
    output_bytes: int
    inputs: list[dict[str, Any]]
    """Each has a name, a dtype and a shape."""
    outputs: list[dict[str, Any]]
    nodes: list[str] = field(repr=False)


@dataclass(frozen=True)
class CpuNode:
    """A source node of which some or all stays on the CPU."""

    node: str
    multiply_adds: int
    reasons: list[Violation]


def _violations(entries: list[dict[str, str]]) -> list[Violation]:
    return [Violation(**entry) for entry in entries]


class Partition:
    """A graph that calls regions, and the report on them."""

    def __init__(self, handle: _native.Partition) -> None:
        report = json.loads(handle.json())
        self._handle = handle
        self.graph = wrap_graph(handle.graph())
        self.target: str = report["target"]
        self.multiply_adds: int = report["multiply_adds"]
        self.offloaded_share: float = report["offloaded_share"]
        self.regions = [
            Region(module=handle.module(i), **entry) for i, entry in enumerate(report["regions"])
        ]
        self.cpu_nodes = [
            CpuNode(entry["node"], entry["multiply_adds"], _violations(entry["reasons"]))
            for entry in report["cpu_nodes"]
        ]

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Writes each region's .tosa file, the graph as model.mlir, and report.json."""
        return self._handle.save(checked_path(folder))

    def __repr__(self) -> str:
        counts = f"{len(self.regions)} regions, {len(self.cpu_nodes)} nodes on the CPU"
        return f"<Partition for {self.target}: {counts}, {self.offloaded_share:.1%} offloaded>"


def check_graph(
    model: Graph | str | os.PathLike[str], target: Target = "tosa", **options: Unpack[ExportOptions]
) -> CheckReport:
    """Lists all that keeps a graph, or a model's file, off the target.

    The options are those of `export_graph`. A TOSA model is checked as it was written, and its
    file may be too faulty to load.
    """
    if isinstance(model, Graph):
        text = _native.check_graph(model._handle, native_options(model, target, options))
    else:
        path = checked_path(model, "a graph or a path")
        text = _native.check_file(path, native_options(Graph(), target, options))
    report = json.loads(text)
    return CheckReport(**report | {"violations": _violations(report["violations"])})


def partition_graph(
    graph: Graph, target: Target = "tosa", **options: Unpack[ExportOptions]
) -> Partition:
    """Splits off the largest regions that the target accepts, and leaves `graph` unchanged.

    The options are those of `export_graph`.
    """
    native = native_options(graph, target, options)
    return Partition(_native.partition_graph(graph._handle, native))


Delegate = Callable[[str, bytes, list[NDArray[Any]]], Sequence[ArrayLike]]
_delegates: dict[str, Delegate] = {}


def register_delegate(name: str, delegate: Delegate | None) -> None:
    """Lets `delegate(region_name, tosa_file, inputs)` give the outputs of regions.

    It serves the programs that were compiled with this name as their `delegate`. None removes it.
    """
    if delegate is not None and not callable(delegate):
        raise Error(f"expected a function or None as delegate, got {type(delegate).__name__}")
    if delegate is not None:
        _delegates[str(name)] = delegate
    _native.register_delegate(str(name), delegate is not None)
    if delegate is None:
        _delegates.pop(str(name), None)


def run_delegate(
    name: str, region: str, module: bytes, inputs: list[NDArray[Any]]
) -> list[NDArray[Any]]:
    """The native module calls this."""
    outputs = _delegates[name](region, module, inputs)
    if not isinstance(outputs, list | tuple):
        raise Error(f"expected a list of arrays from the delegate, got {type(outputs).__name__}")
    return [as_array(output, "each output of the delegate") for output in outputs]
