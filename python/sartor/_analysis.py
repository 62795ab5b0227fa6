"""Reporting what a graph compiles to, and finding the node at which its values go wrong."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Unpack

from numpy.typing import ArrayLike

from sartor import _native
from sartor._export import Target
from sartor._graph import Graph, checked_graph, checked_path
from sartor._program import CompileOptions, Value, named_values, native_compile_options
from sartor._targets import Violation
from sartor._types import TensorType, from_native_ports, from_native_type


@dataclass(frozen=True)
class InspectedNode:
    """A node of the source model. Inputs, variables and outputs are nodes too."""

    node: str
    op: str
    sources: list[int]
    """The indices in `Inspection.nodes` of the nodes that it reads."""
    results: list[tuple[str, TensorType]]
    """The name is empty for a tensor that has none."""
    multiply_adds: int


@dataclass(frozen=True)
class InspectedKernel:
    kernel: str
    device: str
    reason: str
    """Why it is on the CPU, in a program for a GPU."""
    nodes: list[str]
    """The source nodes that it holds."""


@dataclass(frozen=True)
class InspectedTarget:
    """What an NPU would run."""

    name: str
    violations: list[Violation]
    regions: dict[str, list[str]]
    """The source nodes of each offloaded region."""


@dataclass(frozen=True)
class Inspection:
    inputs: dict[str, TensorType]
    """It includes the default inputs."""
    outputs: dict[str, TensorType]
    variables: dict[str, TensorType]
    ops: dict[str, int]
    """The number of source nodes of each op."""
    parameters: int
    """The elements of the constants and variables that have several, except those of int64."""
    parameter_bytes: int
    sizes: dict[str, int]
    """The values of the symbols, at which `multiply_adds` and `arena_bytes` are counted."""
    multiply_adds: int
    arena_bytes: int
    device: str
    kernels: list[InspectedKernel] = field(repr=False)
    nodes: list[InspectedNode] = field(repr=False)
    target: InspectedTarget | None
    ir: str | None = field(repr=False)
    """The IR after `stage`. The text is no stable format."""


@dataclass(frozen=True)
class Finding:
    """The first node that has one kind of fault."""

    kind: str
    """One of "nan", "infinite", "differs", and "stitched" if it differs only once ops are fused."""
    node: str
    tensor: str
    detail: str
    """The element, with its expected and its actual value."""
    kernel: str
    """For "stitched", the kernel that holds the node."""


@dataclass(frozen=True)
class CompareReport:
    tensors: int
    """The number of tensors that had an expected value."""
    findings: list[Finding]
    """Empty if all agree, and none turns NaN or infinite."""


def _native_inputs(
    graph: Graph, function: str, inputs: Mapping[str, Value] | None
) -> list[tuple[str, object]]:
    # The native call refuses an unknown function.
    entry = graph.function(function) if function in checked_graph(graph).functions else graph
    return named_values({} if inputs is None else inputs, entry.inputs | entry.default_inputs)


def _inspected_node(node: _native.InspectedNode) -> InspectedNode:
    results = [(port.name, from_native_type(port.type)) for port in node.results]
    return InspectedNode(node.node, node.op, node.sources, results, node.multiply_adds)


def _inspected_target(target: _native.InspectedTarget) -> InspectedTarget:
    violations = [
        Violation(v.kind, v.node, v.op, v.rule, v.limit, v.actual, v.advice, v.message())
        for v in target.violations
    ]
    return InspectedTarget(target.name, violations, dict(target.regions))


def inspect(
    graph: Graph,
    inputs: Mapping[str, Value] | None = None,
    *,
    function: str = "main",
    target: Target | None = None,
    stage: str | None = None,
    **options: Unpack[CompileOptions],
) -> Inspection:
    """Compiles one function with the options of `compile`, and reports on it. It runs nothing.

    inputs: examples, which set the sizes. Those that are left out are generated.
    target: an NPU, as for `check_graph`. The result then has `target`.
    stage: "import", "specialize" or the name of a pass. The result then has `ir`.
    """
    native = native_compile_options(graph, options)
    values = _native_inputs(graph, function, inputs)
    npu = "" if target is None else str(checked_path(target, "a name or a path as target"))
    report = _native.inspect(graph._handle, native, function, values, npu, stage or "")
    return Inspection(
        inputs=from_native_ports(report.inputs),
        outputs=from_native_ports(report.outputs),
        variables=from_native_ports(report.variables),
        ops=report.ops,
        parameters=report.parameters,
        parameter_bytes=report.parameter_bytes,
        sizes=report.sizes,
        multiply_adds=report.multiply_adds,
        arena_bytes=report.arena_bytes,
        device=report.device,
        kernels=[InspectedKernel(k.kernel, k.device, k.reason, k.nodes) for k in report.kernels],
        nodes=[_inspected_node(node) for node in report.nodes],
        target=None if report.target is None else _inspected_target(report.target),
        ir=report.ir if stage else None,
    )


def compare(
    graph: Graph,
    inputs: Mapping[str, Value] | None = None,
    *,
    function: str = "main",
    expected: Mapping[str, ArrayLike] | None = None,
    tolerance: float | None = None,
    **options: Unpack[CompileOptions],
) -> CompareReport:
    """Finds the first node that is NaN or infinite, and the first that is wrong.

    It compiles and runs one function with the options of `compile`.

    inputs: those that are left out are generated.
    expected: arrays by the names of the graph's tensors; by default, the reference interpreter's.
    tolerance: the largest difference allowed, as a fraction of each tensor's largest value. By
        default it is 1e-3, or 3e-2 for floats of 16 bits or fewer, or 0 for integers.
    """
    native = native_compile_options(graph, options)
    values = _native_inputs(graph, function, inputs)
    arrays = None if expected is None else named_values(expected, {}, "tensor")
    report = _native.compare(graph._handle, native, function, values, arrays, tolerance)
    findings = [Finding(f.kind, f.node, f.tensor, f.detail, f.kernel) for f in report.findings]
    return CompareReport(report.tensors, findings)
