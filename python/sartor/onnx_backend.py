"""Sartor as an `onnx.backend`. This module alone needs the onnx package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import sartor

_DEVICES = ("CPU", "VULKAN")


def _value_info(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        dtype = np.asarray(value[0]).dtype if value else np.dtype(np.float32)
        element = onnx.helper.np_dtype_to_tensor_dtype(dtype)
        return onnx.helper.make_tensor_sequence_value_info(name, element, None)
    array = np.asarray(value)
    element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor_value_info(name, element, array.shape)


class SartorRep(base.BackendRep):
    """A compiled model."""

    def __init__(self, program: sartor.Program, model: onnx.ModelProto) -> None:
        self.program = program
        self._required = list(program.inputs)
        self._declared = [value.name for value in model.graph.input]
        self._outputs = [value.name for value in model.graph.output]
        self._results = base.namedtupledict("Outputs", self._outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, one array, or a value for each input, with or without the defaulted ones.

        The results can be read by position and by name.
        """
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = self._required if len(values) == len(self._required) else self._declared
            if len(values) != len(names):
                raise sartor.Error(
                    f"expected the inputs {self._required}, got {len(values)} values"
                )
            inputs = dict(zip(names, values, strict=True))
        outputs = self.program.run(inputs)
        return self._results(*(outputs[name] for name in self._outputs))


class SartorBackend(base.Backend):
    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            sartor.load(model.SerializeToString())
        except sartor.Error:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> SartorRep:
        """Passes on the options of `sartor.compile`, and ignores others, such as tolerances."""
        if not cls.supports_device(device):
            raise sartor.Error(f"the device must be one of {', '.join(_DEVICES)}, got {device!r}")
        known = ("threads", "dims", "constants", "optimize", "cpu", "gpu", "cpu_fallback")
        options = {name: kwargs[name] for name in known if name in kwargs}
        options["device"] = device.lower() if device.startswith("VULKAN") else "cpu"
        return SartorRep(sartor.compile(sartor.load(model.SerializeToString()), **options), model)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Takes a value for each input that the node names. `opset_version` is the newest."""
        names = [name for name in node.input if name]
        values = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        graph = onnx.helper.make_graph(
            [node],
            "node",
            [_value_info(name, value) for name, value in values.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        opset = kwargs.get("opset_version", onnx.defs.onnx_opset_version())
        imports = [onnx.helper.make_opsetid(node.domain, opset)]
        model = onnx.helper.make_model(graph, opset_imports=imports)
        return cls.prepare(model, device, **kwargs).run(values)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] in _DEVICES


is_compatible = SartorBackend.is_compatible
prepare = SartorBackend.prepare
run_model = SartorBackend.run_model
run_node = SartorBackend.run_node
supports_device = SartorBackend.supports_device
