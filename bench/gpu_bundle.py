"""Packs the GPU benchmark for a machine that has a GPU and PyTorch, and nothing of Sartor."""

import argparse
import lzma
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import torch
from gpu_models import DTYPES, MODELS

BENCH = Path(__file__).parent
BIN = BENCH.parent / "build/bin"
MOST_BYTES = 60 * 10**6
# The machine's own, which its driver needs too.
SYSTEM_LIBRARIES = re.compile(r"/(ld-linux|lib(c|m|gcc_s|stdc\+\+)\.so)")


def add_runtime(folder: Path) -> None:
    shutil.copy(BIN / "sartor-run", folder)
    (folder / "lib").mkdir()
    linked = re.findall(
        r"=> (/\S+)", subprocess.check_output(["ldd", BIN / "sartor-run"], text=True)
    )
    loader = next(Path("/usr/lib").glob("*/libvulkan.so.1"))
    for library in [*linked, str(loader)]:
        if not SYSTEM_LIBRARIES.search(library):
            shutil.copy(library, folder / "lib")


def add_packages(name: str, dtype: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        model, package = Path(work) / "model.onnx", Path(work) / "model.sartor"
        example = MODELS[name].example(1, dtype)
        names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": {0: "batch"}}}
        torch.onnx.export(MODELS[name].seeded(dtype), example, model, dynamo=False, **names)
        for gpu in ["portable", "portable+matrices"][: 2 if dtype == "float16" else 1]:
            options = ["--device", "vulkan", "--gpu", gpu, "--no-cpu-fallback", "--no-cache"]
            subprocess.run([BIN / "sartor", "compile", model, *options, "-o", package], check=True)
            target = folder / f"{name}-{dtype}-{gpu}.sartor.xz"
            with package.open("rb") as plain, lzma.open(target, "wb", preset=1) as packed:
                shutil.copyfileobj(plain, packed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="written anew, with an archive of it beside it")
    folder: Path = parser.parse_args().folder
    folder.mkdir(parents=True)
    add_runtime(folder)
    for script in ["gpu.py", "gpu_models.py"]:
        shutil.copy(BENCH / script, folder)
    for name in MODELS:
        for dtype in DTYPES:
            add_packages(name, dtype, folder)
    path = folder.with_suffix(".tar")
    with tarfile.open(path, "w") as archive:
        archive.add(folder, folder.name)
    print(f"{path}: {path.stat().st_size / 1e6:.1f} MB")
    if path.stat().st_size > MOST_BYTES:
        parser.exit(1, f"expected {MOST_BYTES} bytes at most\n")


if __name__ == "__main__":
    main()
