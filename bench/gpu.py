"""Times Sartor on a GPU beside PyTorch, eager and compiled, on the same card.

Run it from its bundle. Each time is that from inputs on the host to outputs on the host.
"""

import argparse
import json
import lzma
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gpu_models import BATCHES, DTYPES, MODELS

BUNDLE = Path(__file__).parent
# Of the largest output in float32.
TOLERANCES = {"float32": 1e-3, "float16": 3e-2}
COLUMNS = [
    "model",
    "type",
    "batch",
    "Sartor ms",
    "eager ms",
    "compiled ms",
    "vs eager",
    "vs compiled",
    "error, Sartor / eager",
]


def sartor_run(*arguments: object) -> Any:
    libraries = [str(BUNDLE / "lib"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    environment = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(libraries)}
    command = [str(BUNDLE / "sartor-run"), "--json", *map(str, arguments)]
    return json.loads(subprocess.check_output(command, env=environment))


def find_gpu(options: argparse.Namespace) -> Any:
    """The Vulkan device that is PyTorch's too."""
    listed = sartor_run("--devices")["devices"][1:]
    card = torch.cuda.get_device_name(options.torch_device) if options.torch_device != "cpu" else ""
    for device in listed:
        is_wanted = device["name"] == options.device if options.device else card in device["model"]
        if is_wanted and not device["problem"]:
            return device
    sys.exit(f"expected the Vulkan device {options.device or card}, got {listed}")


def median_ms(run: Callable[[], Any], seconds: float) -> float:
    times: list[float] = []
    while len(times) < 7 or sum(times[2:]) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:]) * 1e3


def runner(module: Any, x: Any, device: str) -> Callable[[], Any]:
    return lambda: module(x.to(device)).cpu()


def compiled_runner(module: Any, x: Any, options: argparse.Namespace) -> Callable[[], Any] | None:
    if options.no_compile:
        return None
    torch.compiler.reset()
    run = runner(
        torch.compile(module, mode="reduce-overhead", dynamic=False), x, options.torch_device
    )
    try:
        run()
    except Exception as error:  # It needs a C compiler and Triton.
        print(f"torch.compile failed: {error}", file=sys.stderr)
        return None
    return run


def measure(
    name: str, dtype: str, batch: int, package: Path, options: argparse.Namespace
) -> tuple[list[str], bool]:
    """Gives the cells after the third, and whether the output is right."""
    model, folder = MODELS[name], package.parent
    x, module = model.example(batch, dtype), model.seeded(dtype).to(options.torch_device)
    exact = runner(
        model.seeded(dtype).float().to(options.torch_device),
        x if model.tokens else x.float(),
        options.torch_device,
    )().numpy()
    np.save(folder / "x.npy", x.numpy())
    arguments = [package, "--device", options.device, "-i", f"x={folder / 'x.npy'}"]
    sartor_run(*arguments, "-o", folder)
    eager, compiled = runner(module, x, options.torch_device), compiled_runner(module, x, options)
    errors = [
        np.abs(y - exact).max() / np.abs(exact).max()
        for y in (np.load(folder / "y.npy"), eager().numpy())
    ]

    ours, theirs = [], {run: np.inf for run in (eager, compiled) if run}
    for _ in range(options.rounds):
        ours.append(sartor_run(*arguments, "--bench", "--seconds", options.seconds)["median_ms"])
        theirs = {run: min(best, median_ms(run, options.seconds)) for run, best in theirs.items()}
    if options.profile:
        kernels = sartor_run(*arguments, "--bench", "--profile")["kernels"]
        for kernel in sorted(kernels, key=lambda kernel: -kernel["median_ms"])[:12]:
            print(
                f"{kernel['median_ms']:8.3f} ms {kernel['gflops']:8.0f} GFLOP/s ",
                kernel["kernel"][:90],
                file=sys.stderr,
            )
    times = [
        min(ours, default=np.nan),
        *(theirs[run] if run and ours else np.nan for run in (eager, compiled)),
    ]
    cells = [f"{ms:.3f}" for ms in times] + [f"{ms / times[0]:.2f}x" for ms in times[1:]]
    cells = ["" if "nan" in cell else cell for cell in cells]
    return [*cells, "{:.1e} / {:.1e}".format(*errors)], errors[0] <= TOLERANCES[dtype]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--batches", nargs="+", type=int, default=BATCHES)
    parser.add_argument("--device", help="vulkan:N; by default, the one with the name of PyTorch's")
    parser.add_argument("--torch-device", default="cuda")
    parser.add_argument("--rounds", type=int, default=3, help="0 only compares the outputs")
    parser.add_argument("--seconds", type=float, default=0.3)
    parser.add_argument("--no-compile", action="store_true", help="leaves out torch.compile")
    parser.add_argument("--profile", action="store_true", help="lists Sartor's slowest kernels")
    options = parser.parse_args()
    if options.torch_device != "cpu" and not torch.cuda.is_available():
        parser.error("expected a PyTorch that finds a GPU, got one that does not")
    return options


def main() -> None:
    options = parse_arguments()
    gpu = find_gpu(options)
    options.device = gpu["name"]
    # Or cuDNN would round float32 to TF32.
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    print(f"{gpu['model']}, {gpu['driver']}; PyTorch {torch.__version__} on {options.torch_device}")
    if gpu["kind"] == "software":
        print("This driver runs on the CPU: no time below says anything about a GPU.")
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    has_matrices = {"matrix16x16x16", "subgroup32"} <= set(gpu["features"])
    wrong = []
    for name in options.models:
        for dtype in options.dtypes:
            target = "portable+matrices" if has_matrices and dtype == "float16" else "portable"
            with tempfile.TemporaryDirectory() as folder:
                package = Path(folder) / "model.sartor"
                with (
                    lzma.open(BUNDLE / f"{name}-{dtype}-{target}.sartor.xz") as packed,
                    package.open("wb") as plain,
                ):
                    shutil.copyfileobj(packed, plain)
                for batch in options.batches:
                    cells, is_right = measure(name, dtype, batch, package, options)
                    print("|", " | ".join([name, dtype, str(batch), *cells]), "|", flush=True)
                    wrong += [] if is_right else [f"{name} in {dtype} at batch {batch}"]
    if wrong:
        sys.exit(f"expected errors within {TOLERANCES}, got larger ones for {', '.join(wrong)}")


if __name__ == "__main__":
    main()
