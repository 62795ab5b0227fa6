"""The engines that are timed. Each is imported only in the process that runs it."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from suite import Arrays

Runner = Callable[[Arrays], list[NDArray[Any]]]
Loader = Callable[[Path, int], tuple[str, Runner]]
"""Takes the model and the number of threads, and gives the engine's version beside its runner."""

# The newest peers, apart from the pinned ONNX Runtime that the tests use.
sys.path.insert(0, str(Path(__file__).parents[1] / ".cache" / "peers"))


def load_sartor(
    model: Path,
    threads: int,
    dims: dict[str, int] | None = None,
    precision: str = "exact",
    cache: Path | None = None,
) -> tuple[str, Runner]:
    """The compile cache is off, unless it is given a folder."""
    os.environ.update(SARTOR_CACHE_MB="" if cache else "0", SARTOR_CACHE_DIR=str(cache or ""))
    import sartor

    graph = sartor.load(model)
    program = sartor.compile(graph, threads=threads, dims=dims, precision=precision)
    return sartor.__version__, lambda inputs: list(program.run(inputs).values())


def load_package(package: Path, threads: int) -> tuple[str, Runner]:
    import sartor

    program = sartor.load_program(package, threads=threads)
    return sartor.__version__, lambda inputs: list(program.run(inputs).values())


def load_onnxruntime(model: Path, threads: int, is_exact: bool = False) -> tuple[str, Runner]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if is_exact:  # By default, its 8-bit products saturate on a CPU without VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return onnxruntime.__version__, lambda inputs: session.run(None, inputs)


def openvino_request(model: Any, threads: int, rounds_activations: bool = False) -> Any:
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 32 if rounds_activations else 0,
        "KV_CACHE_PRECISION": "f32",
    }
    return openvino.Core().compile_model(model, "CPU", settings).create_infer_request()


def load_openvino(
    model: Path, threads: int, rounds_activations: bool = False
) -> tuple[str, Runner]:
    return openvino_runner(openvino_request(model, threads, rounds_activations))


def load_default_openvino(model: Path, threads: int) -> tuple[str, Runner]:
    """As installed, it computes in bfloat16 on a CPU that has that."""
    import openvino

    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": threads})
    return openvino_runner(compiled.create_infer_request())


def openvino_runner(request: Any) -> tuple[str, Runner]:
    import openvino

    def run(inputs: Arrays) -> list[NDArray[Any]]:
        return list(request.infer(inputs, share_inputs=True, share_outputs=True).values())

    return openvino.__version__.split("-")[0], run


def optimized_for_onnxruntime(model: Path, family: str) -> Path:
    """The model after ONNX Runtime's offline optimizer for transformers, which fuses attention."""
    optimized = model.with_suffix(".optimized")
    if not optimized.exists():
        from onnxruntime.transformers import optimizer

        fused = optimizer.optimize_model(str(model), family, opt_level=0)
        fused.save_model_to_file(str(optimized))
    return optimized
