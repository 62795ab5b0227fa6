"""Engines that keep a decoder's cache as state. A run is one step from the cache in its inputs."""

from pathlib import Path
from typing import Any

import engines
import numpy as np
from numpy.typing import NDArray
from suite import Arrays

# OpenVINO's state cannot be cut back, so it is set again after this many steps.
STEPS_BETWEEN_RESETS = 16


def stateful_graph(model: Path) -> Any:
    """The model's first input and output are tokens and logits, and the others pair up in order."""
    import sartor

    graph = sartor.load(model)
    pairs = zip(list(graph.inputs)[1:], list(graph.outputs)[1:], strict=True)
    return sartor.bind_state(graph, dict(pairs))


def load_sartor(model: Path, threads: int, rounds_activations: bool) -> tuple[str, engines.Runner]:
    import sartor

    options: dict[str, Any] = {"threads": threads, "quantize_activations": rounds_activations}
    program = sartor.compile(stateful_graph(model), cache=False, **options)
    unset = set(program.variables) - {sartor.STATE_LENGTH}

    def run(inputs: Arrays) -> list[NDArray[Any]]:
        while unset:
            state = program.variable(name := unset.pop())
            state[:, :, : inputs[name].shape[2]] = inputs[name]
            program.set_variable(name, state)
        program.set_variable(sartor.STATE_LENGTH, np.int64(inputs["past_key_0"].shape[2]))
        return list(program.run({"input_ids": inputs["input_ids"]}).values())

    return sartor.__version__, run


def load_openvino(
    model: Path, threads: int, rounds_activations: bool
) -> tuple[str, engines.Runner]:
    import openvino
    from openvino._offline_transformations import apply_make_stateful_transformation

    graph = openvino.Core().read_model(model)
    ports = zip(graph.inputs[1:], graph.outputs[1:], strict=True)
    pairs = {past.any_name: present.any_name for past, present in ports}
    apply_make_stateful_transformation(graph, pairs)
    sources = {past + present: past for past, present in pairs.items()}
    request = engines.openvino_request(graph, threads, rounds_activations)
    steps = 0

    def run(inputs: Arrays) -> list[NDArray[Any]]:
        nonlocal steps
        # The first two runs give the outputs that are compared.
        for state in (
            request.query_state() if steps < 2 or steps % STEPS_BETWEEN_RESETS == 0 else []
        ):
            state.state = openvino.Tensor(inputs[sources[state.name]])
        steps += 1
        return list(request.infer([inputs["input_ids"]], share_outputs=True).values())

    return openvino.__version__.split("-")[0], run
