"""Records the ATen calls of eager PyTorch as the JSON graph that torch.export would write.

Export itself is too slow for tens of thousands of samples.
"""

import contextlib
import functools
import itertools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._export.serde.serialize import _TORCH_TO_SERIALIZE_DTYPE, _TORCH_TO_SERIALIZE_LAYOUT
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

Json = Any
_numbers = itertools.count()
_Key, _excluding = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard


@dataclass
class Recording:
    """One call of a Python function. Names are unique among all recordings."""

    nodes: list[Json] = field(default_factory=list)
    inputs: dict[str, torch.Tensor] = field(default_factory=dict)
    # By name: the element type, the sizes, the strides, the offset and the layout.
    tensors: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    numbers: dict[str, str] = field(default_factory=dict)
    expected: dict[str, torch.Tensor] = field(default_factory=dict)
    # Whether the values are random or uninitialised, so that only their types can be compared.
    is_arbitrary: bool = False

    @property
    def targets(self) -> list[str]:
        return [node["target"] for node in self.nodes]

    def __str__(self) -> str:
        def text(argument: Json) -> str:
            ((key, value),) = argument.items()
            if key != "as_tensor":
                return json.dumps(value).replace('"', "") if key != "as_none" else "None"
            dtype, sizes, *_ = self.tensors[value["name"]]
            return f"{str(dtype).removeprefix('torch.')}{list(sizes)}"

        def call(node: Json) -> str:
            arguments = ", ".join(f"{i['name']}={text(i['arg'])}" for i in node["inputs"])
            return f"{node['target']}({arguments})"

        return "; ".join(map(call, self.nodes))


def _copy(x: torch.Tensor) -> torch.Tensor:
    return x.detach().resolve_conj().resolve_neg().clone()


def _real(number: float) -> Json:
    return number if math.isfinite(number) else json.dumps(number)


class _Recorder(TorchDispatchMode):
    def __init__(self, decompositions: Mapping[Any, Callable[..., Any]]) -> None:
        super().__init__()
        self.recording = Recording()
        self._decompositions = decompositions
        # The tensors are kept, so that no other takes their id.
        self._names: dict[int, tuple[str, torch.Tensor]] = {}

    def _define(self, x: torch.Tensor) -> str:
        name = f"t{next(_numbers)}"
        self._names[id(x)] = name, x
        memory = (x.stride(), x.storage_offset()) if x.layout == torch.strided else ((), 0)
        self.recording.tensors[name] = x.dtype, x.shape, *memory, x.layout
        return name

    def name_of(self, x: torch.Tensor) -> str:
        """A tensor that no recorded op gave is an input."""
        if id(x) not in self._names:
            self.recording.inputs[self._define(x)] = _copy(x)
        return self._names[id(x)][0]

    def _list(self, items: Sequence[Any]) -> Json:
        if any(isinstance(item, torch.Tensor) for item in items):
            return {"as_optional_tensors": [self._argument(item) for item in items]}
        if any(isinstance(item, float) for item in items):
            return {"as_floats": [_real(item) for item in items]}
        return {"as_bools" if items and isinstance(items[0], bool) else "as_ints": list(items)}

    def _argument(self, value: Any) -> Json:
        match value:
            case torch.Tensor():
                return {"as_tensor": {"name": self.name_of(value)}}
            case list() | tuple():
                return self._list(value)
            case None:
                return {"as_none": True}
            case float():
                return {"as_float": _real(value)}
            case bool() | int():
                return {f"as_{type(value).__name__}": value}
            case complex():
                return {"as_complex": {"real": _real(value.real), "imag": _real(value.imag)}}
            case str():
                return {"as_string": value}
            case torch.dtype():
                return {"as_scalar_type": _TORCH_TO_SERIALIZE_DTYPE.get(value, 0)}
        return {f"as_{type(value).__name__}": str(value)}

    def _result(self, value: Any) -> Json:
        if isinstance(value, torch.Tensor):
            return {"as_tensor": {"name": self._define(value)}}
        if not isinstance(value, bool | int | float):
            return {"as_none": True}
        # Later nodes hold the number as a constant, so it is checked here.
        name, kind = f"n{next(_numbers)}", type(value).__name__
        self.recording.numbers[name] = kind
        dtype = torch.float64 if kind == "float" else None
        self.recording.expected[name] = torch.tensor(value, dtype=dtype)
        return {f"as_sym_{kind}": {"as_name": name}}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op in self._decompositions:
            with self:
                result = self._decompositions[op](*args, **kwargs)
            if result is not NotImplemented:
                return result
        named = {a.name: value for a, value in zip(op._schema.arguments, args, strict=False)}
        inputs = [{"name": k, "arg": self._argument(v)} for k, v in (named | kwargs).items()]
        state = torch.get_rng_state() if torch.Tag.nondeterministic_seeded in op.tags else None
        # A mode turns off lazy conjugation, on which composite ops such as `fft_hfft` rely.
        with _excluding(_Key.Conjugate, False), _excluding(_Key.Negative, False):
            result = op(*args, **kwargs)
        if state is not None and not torch.equal(state, torch.get_rng_state()):
            self.recording.is_arbitrary = True
        outputs = [self._result(leaf) for leaf in tree_leaves(result)]
        node = {"name": f"call{next(_numbers)}", "target": str(op), "metadata": {}}
        self.recording.nodes.append(node | {"inputs": inputs, "outputs": outputs})
        return result


@functools.cache
def _core_decompositions() -> Mapping[Any, Callable[..., Any]]:
    return dict(torch._decomp._core_aten_decompositions_post_autograd())


def record(call: Callable[[], Any], level: str) -> Recording:
    """`level` picks the ops that the graph holds.

    "export": those that the function calls, as torch.export gives by default.
    "autograd": those that are left below autograd, as torch.compile gives.
    "core": Core ATen, as `run_decompositions` gives.
    """
    recorder = _Recorder(_core_decompositions() if level == "core" else {})
    # Composite ops such as `linear` are taken apart by autograd, which inference mode turns off.
    with torch.inference_mode() if level == "export" else contextlib.nullcontext():
        with recorder:
            results = call()
        recording = recorder.recording
        for x in tree_leaves(results):
            if isinstance(x, torch.Tensor):
                recording.expected[recorder.name_of(x)] = _copy(x)
    last = [t for t in recording.targets if t.split(".")[1] not in ("alias", "detach")][-1:]
    if any("empty" in target or "resize" in target for target in last):
        recording.is_arbitrary = True
    return recording


def graph_json(recordings: Sequence[Recording], is_symbolic: bool = False) -> str:
    """One graph that holds all the recordings.

    If `is_symbolic`, the inputs' sizes from 2 up are symbols, one for each value in a recording,
    and the results' sizes are left for the rules to find.
    """

    def size(value: int, symbol: str) -> Json:
        if not is_symbolic or value < 2:
            return {"as_int": value}
        text = f"Symbol('{symbol}', positive=True, integer=True)"
        return {"as_expr": {"expr_str": text, "hint": {"as_int": value}}}

    graph: Json = {"inputs": [], "outputs": [], "nodes": [], "tensor_values": {}}
    for i, recording in enumerate(recordings):
        graph["nodes"] += recording.nodes
        graph["inputs"] += [{"as_tensor": {"name": name}} for name in recording.inputs]
        graph["outputs"] += [{"as_name": name} for name in recording.expected]
        for name, (dtype, sizes, strides, offset, layout) in recording.tensors.items():
            is_input = name in recording.inputs
            graph["tensor_values"][name] = {
                "dtype": _TORCH_TO_SERIALIZE_DTYPE.get(dtype, 0),
                "sizes": [
                    size(n, f"s{i}_{n}" if is_input else f"u{next(_numbers)}") for n in sizes
                ],
                "strides": [{"as_int": stride} for stride in strides],
                "storage_offset": {"as_int": offset},
                "layout": _TORCH_TO_SERIALIZE_LAYOUT[layout],
            }
        for name, kind in recording.numbers.items():
            unknown = {"as_expr": {"expr_str": f"Symbol('u{next(_numbers)}')"}}
            graph.setdefault(f"sym_{kind}_values", {})[name] = unknown
    return json.dumps(graph)
