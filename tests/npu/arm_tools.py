"""Arm's tools and the SPIR-V validator, which `scripts/setup.sh npu` installs."""

import json
import os
import subprocess
from functools import cache

import numpy as np
from support import ROOT

import sartor

FOLDER = ROOT / ".cache/npu"
VULKAN = ROOT / ".cache/vulkan"
(TOSA_TOOLS,) = FOLDER.glob("tosa/lib/*/site-packages/tosa_tools")
VALID = 0


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", **options
    )


def succeed(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, (result.stdout + result.stderr)[-3000:]
    return result.stdout


def reference_model(*flags, level="EIGHTK"):
    return run(TOSA_TOOLS / "bin/tosa_reference_model", "--tosa_level", level, *flags)


def run_reference(model, inputs, level="EIGHTK"):
    """The outputs of a .tosa file, by name."""
    graph, folder = sartor.load(model), model.parent
    description = {
        "tosa_file": model.name,
        "ifm_name": list(graph.inputs),
        "ifm_file": [f"in{i}.npy" for i in range(len(graph.inputs))],
        "ofm_name": list(graph.outputs),
        "ofm_file": [f"out{i}.npy" for i in range(len(graph.outputs))],
    }
    for (name, port), file in zip(graph.inputs.items(), description["ifm_file"], strict=True):
        np.save(folder / file, np.asarray(inputs[name]).astype(port.dtype, order="C"))
    (folder / "desc.json").write_text(json.dumps(description))
    result = reference_model("--test_desc", folder / "desc.json", level=level)
    assert result.returncode == VALID, (result.stdout + result.stderr)[-3000:]
    return {
        name: as_type(np.load(folder / file), port)
        for (name, port), file in zip(graph.outputs.items(), description["ofm_file"], strict=True)
    }


def as_type(array, port):
    """.npy files hold the narrow floats as bytes."""
    is_bits = port.dtype.kind not in "iub" and array.dtype.kind in "Vu"
    return (array.view if is_bits else array.astype)(port.dtype).reshape(port.shape)


def compile_with_vela(model, target):
    """Fails unless Vela gives the whole file to the NPU, which for TOSA is all that it can do."""
    accelerator = {"ethos-u55": "ethos-u55-128", "ethos-u85": "ethos-u85-256"}[target]
    flags = ["--accelerator-config", accelerator, "--output-dir", model.parent]
    log = succeed(FOLDER / "vela/bin/vela", model, *flags)
    assert "CPU operators = 0 " in log, log[-3000:]


def validate_spirv(module):
    succeed(VULKAN / "bin/spirv-val", "--target-env", "vulkan1.3", module)


def disassemble(module):
    return succeed(VULKAN / "bin/spirv-dis", module)


@cache
def emulation_environment():
    settings = succeed(FOLDER / "runner/bin/emulation_layer").splitlines()
    pairs = [line.removeprefix("export ").split("=", 1) for line in settings if "=" in line]
    environment = {name: value.strip('"').split(":$")[0] for name, value in pairs}
    environment["LD_LIBRARY_PATH"] += f":{VULKAN}/lib"
    (driver,) = VULKAN.glob("share/vulkan/icd.d/lvp_icd*.json")
    return os.environ | environment | {"VK_DRIVER_FILES": str(driver)}


def run_emulation(module, inputs):
    """Runs the scenario beside a .spv file on lavapipe, and gives the outputs in order."""
    stem = module.with_suffix("")
    for i, array in enumerate(inputs):
        np.save(f"{stem}.input_{i}.npy", np.atleast_1d(array))
    flags = ["--scenario", f"{stem}.scenario.json", "--output", module.parent]
    succeed(FOLDER / "runner/bin/scenario_runner", *flags, env=emulation_environment())
    return [np.load(path) for path in sorted(module.parent.glob(f"{stem.name}.output_*.npy"))]
