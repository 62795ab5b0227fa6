"""Compiling, loading and running."""

import copy
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sartor import _native
from sartor._devices import KernelPlacement
from sartor._graph import Graph, checked_graph, checked_path
from sartor._native import Error
from sartor._options import expect_known, suggesting
from sartor._types import (
    PortDetails,
    TensorType,
    as_array,
    described,
    from_native_details,
    from_native_ports,
    is_int48,
    is_python_number,
)

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Value = ArrayLike | Sequence[ArrayLike] | None
"""An array, a list of arrays, or None for an optional that holds nothing."""


def _native_value(what: str, value: Any, expected: TensorType | None) -> object:
    wanted = expected or "an array of numbers"
    if value is None:
        return None
    if expected and expected.container.endswith("list") and isinstance(value, list | tuple):
        return [as_array(element, what, wanted) for element in value]
    return as_array(value, what, wanted)


def named_values(
    values: Mapping[str, Value], expected: Mapping[str, TensorType], kind: str = "input"
) -> list[tuple[str, object]]:
    if not isinstance(values, Mapping):
        raise Error(f"expected a dict of names to arrays, got {type(values).__name__}")
    return [
        (str(n), _native_value(f'{kind} "{n}"', value, expected.get(n)))
        for n, value in values.items()
    ]


@dataclass(frozen=True)
class Signature:
    """The names and types of what one function of a program takes and gives, in order."""

    inputs: dict[str, TensorType]
    default_inputs: dict[str, TensorType]
    """The inputs that a run may leave out."""
    outputs: dict[str, TensorType]


class Program:
    """A compiled graph. It runs at any value of its symbols, and from several threads at once."""

    def __init__(self, handle: _native.Program, threads: int | None = None) -> None:
        self._handle = handle
        self._wanted_threads = threads
        # By process, since a forked child has no copy of the thread.
        self._queues: dict[int, ThreadPoolExecutor] = {}
        self._expected = {
            name: signature.inputs | signature.default_inputs
            for name, signature in self.functions.items()
        }
        # An int64 array for such an input must be checked and converted.
        self._takes_int48 = any(
            is_int48(port.dtype) for ports in self._expected.values() for port in ports.values()
        )

    def run(self, inputs: Mapping[str, Value], function: str = "main") -> dict[str, Any]:
        """Gives the outputs in the graph's order, in arrays that the caller owns.

        Runs that assign to variables take turns, and one that fails changes none.
        """
        outputs = None if self._takes_int48 else self._handle.run_plain(inputs, function)
        if outputs is not None:
            return outputs
        return self._handle.run(named_values(inputs, self._expected.get(function, {})), function)

    def run_async(
        self, inputs: Mapping[str, Value], function: str = "main"
    ) -> "Future[dict[str, Any]]":
        """Copies the inputs, and gives a future of what `run` gives.

        Such runs go one at a time, and finish in the order of these calls.
        """
        from concurrent.futures import ThreadPoolExecutor  # Here, to keep `import sartor` quick.

        values = copy.deepcopy(named_values(inputs, self._expected.get(function, {})))
        queue = self._queues.get(os.getpid()) or self._queues.setdefault(
            os.getpid(), ThreadPoolExecutor(1, "sartor")
        )
        return queue.submit(self._handle.run, values, function)

    def prepare(self, inputs: Mapping[str, Value], function: str = "main") -> None:
        """Compiles the variant that a run on these inputs would need, and runs nothing."""
        self._handle.prepare(named_values(inputs, self._expected.get(function, {})), function)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a package of the variants compiled so far and the variables' current values.

        It replaces `path` only once the whole file is written.
        """
        self._handle.save(checked_path(path))

    def __reduce__(self) -> tuple[Callable[..., "Program"], tuple[bytes, int | None]]:
        return _unpickle, (self._handle.package(), self._wanted_threads)

    def __repr__(self) -> str:
        entries = (
            f"{name}{described(ports.inputs)} -> {described(ports.outputs)}"
            for name, ports in self.functions.items()
        )
        place = f"{self.cpu} on {self.threads} threads" if self.device == "cpu" else self.device
        return f"<Program for {place}: {'; '.join(entries)}>"

    def __copy__(self) -> "Program":
        return Program(self._handle, self._wanted_threads)

    def __deepcopy__(self, memo: object) -> "Program":
        return self.clone()

    @property
    def functions(self) -> dict[str, Signature]:
        return {name: self._signature(name) for name in self._handle.functions()}

    @property
    def inputs(self) -> dict[str, TensorType]:
        return self._signature("main").inputs

    @property
    def default_inputs(self) -> dict[str, TensorType]:
        return self._signature("main").default_inputs

    @property
    def outputs(self) -> dict[str, TensorType]:
        return self._signature("main").outputs

    def details(self, name: str, function: str = "main") -> PortDetails:
        """Those of the input or the output of that name."""
        return from_native_details(self._handle.details(name, function))

    def _signature(self, function: str) -> Signature:
        ports = self._handle.inputs, self._handle.default_inputs, self._handle.outputs
        return Signature(*(from_native_ports(listed(function)) for listed in ports))

    @property
    def variables(self) -> dict[str, NDArray[Any]]:
        """Copies of the variables' current values."""
        return {name: np.asarray(array) for name, array in self._handle.variables()}

    def set_variable(self, name: str, value: ArrayLike) -> None:
        """Copies `value`, which must have the variable's type and shape."""
        self.set_variables({name: value})

    def set_variables(self, values: Mapping[str, ArrayLike]) -> None:
        """The same for several at once. If one is refused, none changes."""
        if not isinstance(values, Mapping):
            raise Error(f"expected a dict of names to arrays, got {type(values).__name__}")
        has_number = any(map(is_python_number, values.values()))
        types = from_native_ports(self._handle.variable_ports()) if has_number else {}
        self._handle.set_variables(named_values(values, types, "variable"))

    def variable(self, name: str) -> NDArray[Any]:
        """A copy of one variable's current value."""
        return np.asarray(self._handle.variable(name))

    def reset_state(self) -> None:
        """Starts a new sequence: clears all state, and leaves the other variables as they are."""
        self._handle.reset_state()

    def clone(self) -> "Program":
        """Shares code and constants with this program, and has variables of its own."""
        return Program(self._handle.clone(), self._wanted_threads)

    @property
    def threads(self) -> int:
        """The most threads that one run uses, the caller's included."""
        return self._handle.threads()

    @property
    def cpus(self) -> list[str]:
        """The instruction sets that it has code for, the best first."""
        return self._handle.cpus()

    @property
    def cpu(self) -> str:
        """The instruction set that it uses here."""
        return self._handle.cpu()

    @property
    def device(self) -> str:
        """Either "cpu", "reference", or the GPU that it runs on, such as "vulkan:0"."""
        return self._handle.device()

    @property
    def precision(self) -> str:
        """The `precision` that it was compiled with: "exact" or "fast"."""
        return self._handle.precision()

    def placement(self, function: str = "main") -> list[KernelPlacement]:
        """The kernels of the variants compiled so far, in order."""
        kernels = self._handle.placement(function)
        return [
            KernelPlacement(k.kernel, k.device, k.reason, k.method, tuple(k.nodes), k.arithmetic)
            for k in kernels
        ]


@suggesting
def load_program(
    package: str | os.PathLike[str] | bytes | bytearray | memoryview,
    *,
    threads: int | None = None,
    cpu: str | None = None,
    device: str | None = None,
    map_file: bool = False,
) -> Program:
    """Reads a package, which holds native code: trust it as you would a library.

    threads: by default, one for each physical core that the affinity mask and the cgroup allow.
    cpu: one of the package's instruction sets; by default, the best that this machine has.
    device: for a package that was compiled for a GPU, "vulkan:N"; by default, the best one.
    map_file: maps the file, so that processes share its weights. It must then not be written into
        while the program lives; `save` may replace it.
    """
    options = threads or 0, cpu or "", device or "", bool(map_file)
    if isinstance(package, bytes | bytearray | memoryview):
        return Program(_native.load_program_bytes(bytes(package), *options), threads)
    path = checked_path(package, "a path or bytes")
    return Program(_native.load_program_path(path, *options), threads)


def _unpickle(package: bytes, threads: int | None) -> Program:
    """Stored pickles hold this function's module and name, so neither may change."""
    return load_program(package, threads=threads)


class CompileOptions(TypedDict, total=False):
    """The options of `compile`, which `inspect` and `compare` take too."""

    threads: int | None
    device: str
    dims: Mapping[str, int] | None
    constants: Mapping[str, ArrayLike] | None
    optimize: int
    cpu: str | Sequence[str]
    winograd: bool
    cache: bool | str | os.PathLike[str]
    delegate: str | None
    quantize_activations: bool
    gpu: str
    cpu_fallback: bool
    precision: str


@suggesting
def compile(
    graph: Graph,
    *,
    threads: int | None = None,
    device: str = "cpu",
    dims: Mapping[str, int] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    optimize: int = 1,
    cpu: str | Sequence[str] = "native",
    winograd: bool = True,
    cache: bool | str | os.PathLike[str] = True,
    delegate: str | None = None,
    quantize_activations: bool = False,
    gpu: str = "native",
    cpu_fallback: bool = True,
    precision: str = "exact",
) -> Program:
    """Compiles `graph`, and leaves it unchanged.

    threads: by default, one for each physical core that the affinity mask and the cgroup allow.
    device: "cpu", "vulkan" for the best GPU, "vulkan:N", or "reference" for the plain interpreter.
    dims: pins symbols to values.
    constants: turns inputs into constants.
    optimize: 0 turns off stitching and the rewrites that change rounding.
    cpu: the instruction set: "native", "x86-64-v3", "x86-64-v4" or "aarch64"; or several. With
        "+vnni" after an x86 name, or "+dotprod" after the last, it has 8-bit dot products.
        "aarch64+dotprod+bf16" and "x86-64-v4+vnni+amx" add matrix instructions. "native" never
        takes AMX.
    winograd: lets 3x3 convolutions take Winograd's algorithm, which rounds differently.
    cache: whether to use the compile cache on disk, or the folder for it.
    delegate: the name of a registered delegate that is to run the regions of a partitioned graph.
    quantize_activations: quantises activations to int8 in matmuls with 4-bit or 8-bit weights.
    gpu: what code for a GPU may use: all that the device has, or for a package "portable" or
        "portable+matrices", which compile without one.
    cpu_fallback: False refuses a graph of which a GPU would leave a part to the CPU.
    precision: "fast" lets float32 matmuls, convolutions and attention round their operands to 16
        bits, within a stated error bound. It implies `quantize_activations`.
    """
    options = CompileOptions(
        threads=threads,
        device=device,
        dims=dims,
        constants=constants,
        optimize=optimize,
        cpu=cpu,
        winograd=winograd,
        cache=cache,
        delegate=delegate,
        quantize_activations=quantize_activations,
        gpu=gpu,
        cpu_fallback=cpu_fallback,
        precision=precision,
    )
    native = native_compile_options(graph, options)
    return Program(_native.compile(graph._handle, native), threads)


def native_compile_options(graph: Graph, given: CompileOptions) -> _native.CompileOptions:
    """An option that is not given has its default from the signature of `compile`."""
    expect_known(given, CompileOptions.__optional_keys__)
    options: CompileOptions = inspect.unwrap(compile).__kwdefaults__ | given
    ports = checked_graph(graph).inputs | graph.default_inputs
    arrays = named_values(options["constants"] or {}, ports)
    cpu, cache = options["cpu"], options["cache"]
    cpus = [cpu] if isinstance(cpu, str) else list(cpu)
    if not cpus:
        raise Error("expected at least one cpu, got none")
    folder = None if isinstance(cache, bool) else checked_path(cache, "a bool or a folder as cache")
    return _native.compile_options(
        options["threads"] or 0,
        options["device"],
        dict(options["dims"] or {}),
        arrays,
        options["optimize"],
        cpus,
        options["winograd"],
        cache is not False,
        folder,
        str(options["delegate"] or ""),
        bool(options["quantize_activations"]),
        str(options["gpu"]),
        bool(options["cpu_fallback"]),
        str(options["precision"]),
    )
