"""Loading graphs from model files."""

import os
from collections.abc import Callable, Mapping, Sequence

from sartor import _native
from sartor._graph import Graph, Tensor, checked_path, handle_of, wrap_graph
from sartor._options import suggesting

CustomOperator = Callable[[list[Tensor], bytes], Tensor | Sequence[Tensor]]


def _native_operator(
    build: CustomOperator,
) -> Callable[[Sequence[_native.Tensor], Sequence[int]], list[_native.Tensor]]:
    def call(inputs: Sequence[_native.Tensor], attributes: Sequence[int]) -> list[_native.Tensor]:
        results = build([Tensor(handle) for handle in inputs], bytes(attributes))
        listed = results if isinstance(results, list | tuple) else [results]
        return [handle_of(result, "each result of a custom operator") for result in listed]

    return call


@suggesting
def load(
    model: str | os.PathLike[str] | bytes | bytearray | memoryview,
    *,
    custom_operators: Mapping[str, CustomOperator] | None = None,
    round_float16: bool = False,
) -> Graph:
    """Reads an ONNX, .pt2, GGUF, Core ML or TOSA model, or a saved graph, from a path or bytes.

    A GGUF file, or a language model's Hugging Face folder, gives a graph from `input_ids` to
    `logits`. To generate with it, use `LanguageModel`.
    Large files are mapped: after a write into one, `compile` and the exports raise an error.
    custom_operators: by "domain_name.operator_name", functions that build TOSA's CUSTOM operators
        from their inputs and their `implementation_attrs`.
    round_float16: rounds each float16 value of a Core ML model to that type. By default they are
        float32.
    """
    custom = {str(name): _native_operator(op) for name, op in (custom_operators or {}).items()}
    if isinstance(model, bytes | bytearray | memoryview):
        return wrap_graph(_native.load_bytes(bytes(model), custom, bool(round_float16)))
    path = checked_path(model, "a path or bytes")
    return wrap_graph(_native.load_path(path, custom, bool(round_float16)))
