"""The engines that are timed. Each is imported only in the process that runs it."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from suite import Arrays, Workload

Runner = Callable[[Arrays], list[NDArray[Any]]]
Loader = Callable[[Path, int], tuple[str, Runner]]
"""Takes the model and the number of threads, and gives the engine's version beside its runner."""

# The newest peers, apart from the pinned ONNX Runtime that the tests use.
sys.path.insert(0, str(Path(__file__).parents[1] / ".cache" / "peers"))


def load_sartor(
    model: Path, threads: int, dims: dict[str, int] | None = None
) -> tuple[str, Runner]:
    import sartor

    program = sartor.compile(sartor.load(model), threads=threads, dims=dims, cache=False)
    return sartor.__version__, lambda inputs: list(program.run(inputs).values())


def load_package(package: Path, threads: int) -> tuple[str, Runner]:
    import sartor

    program = sartor.load_program(package, threads=threads)
    return sartor.__version__, lambda inputs: list(program.run(inputs).values())


def load_onnxruntime(model: Path, threads: int) -> tuple[str, Runner]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return onnxruntime.__version__, lambda inputs: session.run(None, inputs)


def load_openvino(model: Path, threads: int) -> tuple[str, Runner]:
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()

    def run(inputs: Arrays) -> list[NDArray[Any]]:
        return list(request.infer(inputs, share_inputs=True, share_outputs=True).values())

    return openvino.__version__.split("-")[0], run


def optimized_for_onnxruntime(workload: Workload, folder: Path) -> Path:
    """The model after ONNX Runtime's offline optimizer for transformers, which fuses attention."""
    model = workload.path(folder)
    optimized = model.with_suffix(".optimized")
    if not optimized.exists():
        from onnxruntime.transformers import optimizer

        fused = optimizer.optimize_model(str(model), workload.family, opt_level=0)
        fused.save_model_to_file(str(optimized))
    return optimized
