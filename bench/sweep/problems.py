"""A case gives a problem for each size: one computation, as Sartor and as its peer take it."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import sartor
from sweep.operands import Array, Operand

Arrays = dict[str, Array]
Runner = Callable[[], Iterable[Any]]

OPSET = 23
OTHER_OPSETS = {"ai.onnx.ml": 3, "com.microsoft": 1}


def run_once(program: sartor.Program, inputs: Arrays) -> Runner:
    return lambda: program.run(inputs).values()


@dataclass(frozen=True)
class Problem:
    graph: sartor.Graph
    inputs: Arrays
    open_peer: Callable[[int], Runner]
    """Takes the number of threads."""
    model: bytes | None = None
    """The ONNX file, where the peer is ONNX Runtime."""
    drive: Callable[[sartor.Program, Arrays], Runner] = run_once
    interface: str = "python"
    tolerance: float = 1e-4
    """The largest error, as a share of the largest result."""
    needs_python: bool = False
    """Whether it times Python itself, keeps state between runs, or has inputs that need it."""


Case = Callable[[int], Problem]


def with_options(case: Case, **options: Any) -> Case:
    """The case, with these fields of its problems replaced."""
    return lambda n: replace(case(n), **options)


def make_arrays(operands: Mapping[str, Operand], n: int) -> tuple[Arrays, Arrays]:
    """The inputs, and the constants."""
    random = np.random.default_rng(0)
    arrays = {name: np.asarray(operand.make(random, n)) for name, operand in operands.items()}
    constants = {name: a for name, a in arrays.items() if operands[name].is_constant}
    return {name: a for name, a in arrays.items() if name not in constants}, constants


def open_session(model: bytes, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def onnx_model(
    nodes: Iterable[onnx.NodeProto],
    inputs: Arrays,
    constants: Arrays,
    outputs: Iterable[str],
    shapes: Mapping[str, list[int | str]] | None = None,
    opset: int = OPSET,
) -> bytes:
    """An input has its array's shape, unless `shapes` gives it symbols."""
    ports = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(a.dtype), (shapes or {}).get(name, a.shape)
        )
        for name, a in inputs.items()
    ]
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    stored = [numpy_helper.from_array(a, name) for name, a in constants.items()]
    graph = helper.make_graph(list(nodes), "case", ports, results, stored)
    opsets = [helper.make_opsetid(*entry) for entry in (OTHER_OPSETS | {"": opset}).items()]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString())


def onnx_problem(model: bytes, inputs: Arrays) -> Problem:
    def open_peer(threads: int) -> Runner:
        session = open_session(model, threads)
        return lambda: session.run(None, inputs)

    return Problem(sartor.load(model), inputs, open_peer, model)


def node(
    op: str, *operands: Operand | None, results: int = 1, opset: int = OPSET, **attributes: Any
) -> Case:
    """One ONNX op, such as "Add" or "com.microsoft.Gelu", beside ONNX Runtime."""
    domain, _, kind = op.rpartition(".")
    names = [f"x{i}" if operand else "" for i, operand in enumerate(operands)]
    given = {name: operand for name, operand in zip(names, operands, strict=True) if operand}
    outputs = [f"y{i}" for i in range(results)]

    def build(n: int) -> Problem:
        inputs, constants = make_arrays(given, n)
        only = helper.make_node(kind, names, outputs, domain=domain, **attributes)
        return onnx_problem(onnx_model([only], inputs, constants, outputs, opset=opset), inputs)

    return build


def parse_nodes(text: str) -> list[onnx.NodeProto]:
    return list(onnx.parser.parse_graph(f"case () => () {{ {text} }}").node)


def nodes(text: str, shapes: Mapping[str, list[int | str]] | None = None, **given: Operand) -> Case:
    """Nodes in ONNX's text syntax, beside ONNX Runtime. The last one gives the outputs."""

    def build(n: int) -> Problem:
        inputs, constants = make_arrays(given, n)
        parsed = parse_nodes(text)
        return onnx_problem(
            onnx_model(parsed, inputs, constants, parsed[-1].output, shapes), inputs
        )

    return build


def import_jax() -> Any:
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    return jax


def open_jax(function: Callable[..., Any], inputs: Arrays) -> Runner:
    """JAX takes a thread for each CPU of the process. Its inputs are not copied in each run."""
    jax = import_jax()
    compiled = jax.jit(lambda *arrays: jax.tree.leaves(function(jax, *arrays)))
    arrays = jax.device_put(list(inputs.values()))
    return lambda: jax.block_until_ready(compiled(*arrays))


def built(ours: Callable[..., Any], theirs: Callable[..., Any], *operands: Operand) -> Case:
    """Sartor's builders beside JAX. `theirs` takes the module `jax` before the operands."""

    def build(n: int) -> Problem:
        inputs, _ = make_arrays({f"x{i}": operand for i, operand in enumerate(operands)}, n)
        graph = sartor.Graph()
        results = ours(*(graph.input(name, a.shape, a.dtype) for name, a in inputs.items()))
        for i, result in enumerate(results if isinstance(results, list | tuple) else [results]):
            graph.output(f"y{i}", result)
        return Problem(graph, inputs, lambda _: open_jax(theirs, inputs))

    return build


def like_numpy(name: str, *operands: Operand, **options: Any) -> Case:
    """The op that has this name in both Sartor and a module of `jax.numpy`, such as "fft.rfft"."""

    def theirs(jax: Any, *arrays: Any) -> Any:
        function = jax.numpy
        for part in name.split("."):
            function = getattr(function, part)
        return function(*arrays, **options)

    ours = getattr(sartor, name.rpartition(".")[2])
    return built(lambda *tensors: ours(*tensors, **options), theirs, *operands)
