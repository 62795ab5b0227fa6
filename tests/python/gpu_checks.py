"""Helpers for the tests of the Vulkan back end, which run on lavapipe."""

import ctypes
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from support import BUILD, assert_close, compile_guarded

import sartor

# Set by `make test-vulkan`, whose driver runs long loops and has cooperative matrices.
IS_FULL = "SARTOR_VULKAN_FULL" in os.environ
only_in_full = pytest.mark.skipif(not IS_FULL, reason="make test-vulkan runs it")
SPIRV_MAGIC = struct.pack("<II", 0x07230203, 0x00010500)


def shaders_of(program):
    package = program.__reduce__()[1][0]
    for start in (found.start() for found in re.finditer(re.escape(SPIRV_MAGIC), package)):
        (words,) = struct.unpack_from("<I", package, start - 4)
        yield package[start : start + 4 * words]


def validate(program, seen=set()):  # noqa: B006
    for shader in set(shaders_of(program)) - seen:
        subprocess.run(["spirv-val", "--target-env", "vulkan1.3", "-"], input=shader, check=True)
        seen.add(shader)


def compile_whole(graph, guard=None, **options):
    """With the CPU fallback off."""
    options = {"device": "vulkan", "cpu_fallback": False} | options
    return compile_guarded(graph, guard, **options) if guard else sartor.compile(graph, **options)


def check_on_gpu(graph, runs, tolerance=1e-5, **options):
    """Against the CPU, and gives the methods of the kernels."""
    program, on_cpu = compile_whole(graph, **options), sartor.compile(graph)
    for inputs in runs:
        for actual, expected in zip(
            program.run(inputs).values(), on_cpu.run(inputs).values(), strict=True
        ):
            assert_close(actual, expected, tolerance, cancels=True)
    validate(program)
    return [re.split(r" \w+\[", entry.kernel)[0] for entry in program.placement()]


class Spy:
    """Stands in for the loader; see tests/runtime/vulkan_spy.cpp."""

    def __init__(self):
        self.library = ctypes.CDLL(str(BUILD / "tests/spy/libvulkan.so.1"))
        self.library.spy_calls.restype = ctypes.c_long

    def calls(self, action, *names):
        """How often `action` calls each of these functions."""
        before = [self.library.spy_calls(name.encode()) for name in names]
        action()
        return [
            self.library.spy_calls(name.encode()) - old
            for name, old in zip(names, before, strict=True)
        ]

    def fail(self, name, result):
        self.library.spy_fail(name.encode(), result)


def with_spy(**limits):
    """Makes a test of a function that takes a `Spy`. It runs in a process of its own."""

    def decorate(function):
        def test():
            sartor.devices()
            loader = re.search(r"/\S*/libvulkan\.so\S*", Path("/proc/self/maps").read_text())[0]
            environment = os.environ | {f"SPY_{name.upper()}": str(n) for name, n in limits.items()}
            environment |= {"SPY_LOADER": loader, "PYTHONPATH": os.pathsep.join(sys.path)}
            call = f"from {function.__module__} import *; {function.__name__}.body(spy)"
            code = f"import gpu_checks; spy = gpu_checks.Spy(); {call}"
            subprocess.run([sys.executable, "-c", code], env=environment, check=True)

        test.body = function
        return test

    return decorate
