"""The engines that are timed. Each is imported only in the process that runs it."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from suite import Arrays

Runner = Callable[[Arrays], NDArray[Any]]

# The newest peers, apart from the pinned ONNX Runtime that the tests use.
sys.path.insert(0, str(Path(__file__).parents[1] / ".cache" / "peers"))


def load_sartor(model: Path, threads: int) -> tuple[str, Runner]:
    import sartor

    program = sartor.compile(sartor.load(model), threads=threads)
    return sartor.__version__, lambda inputs: next(iter(program.run(inputs).values()))


def load_onnxruntime(model: Path, threads: int) -> tuple[str, Runner]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return onnxruntime.__version__, lambda inputs: session.run(None, inputs)[0]


def load_optimized_onnxruntime(model: Path, threads: int) -> tuple[str, Runner]:
    """After its offline optimizer for transformers, which fuses attention."""
    optimized = model.with_suffix(".optimized")
    if not optimized.exists():
        from onnxruntime.transformers import optimizer

        optimizer.optimize_model(str(model), "bert", opt_level=0).save_model_to_file(str(optimized))
    return load_onnxruntime(optimized, threads)


def load_openvino(model: Path, threads: int) -> tuple[str, Runner]:
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    version = openvino.__version__.split("-")[0]
    return version, lambda inputs: request.infer(inputs, share_inputs=True)[0]


ENGINES = {
    "Sartor": load_sartor,
    "ONNX Runtime": load_onnxruntime,
    "ONNX Runtime, optimized": load_optimized_onnxruntime,
    "OpenVINO": load_openvino,
}
