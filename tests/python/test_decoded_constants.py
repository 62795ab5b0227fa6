"""Bit fields of a large constant are decoded a part at a time, where its rows are independent."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from support import make_model, node

import sartor as s

# More than one chunk of results, which ends within a row.
ROWS, WIDTH = 50_022, 23
PACKED = np.random.default_rng(0).integers(256, size=(ROWS, WIDTH), dtype=np.uint8)
SHIFTS = np.uint8(np.arange(ROWS) % 7)
LEVELS = np.uint8(np.arange(256) * 7 % 251)

# Each takes NumPy or Sartor, and the high nibbles of `PACKED`.
DECODINGS = {
    "columns": lambda m, x: m.concatenate([x[:, 9:], x[:, :12] * 2], 1),
    "pairs of rows": lambda m, x: m.reshape(x, [-1, 2, WIDTH])[:, ::-1] + 1,
    "a result that cuts across rows": lambda m, x: m.reshape(x[:, 1:], [11, -1]),
    "a table": lambda m, x: m.take(LEVELS, m.astype(x, "int32"), 0),
    "float16": lambda m, x: m.astype(m.astype(x, "float16"), "float32"),
    "reversed rows": lambda m, x: x[::-1],
    "stacked rows": lambda m, x: m.concatenate([x, x + 1], 0),
    "gathered rows": lambda m, x: m.take(x, np.arange(ROWS) // 2, 0),
    "a shift for each row": lambda m, x: m.right_shift(x, SHIFTS[:, None]),
    "a row for all rows": lambda m, x: x + x[:1],
    "a transpose": lambda m, x: m.transpose(x, [1, 0]),
}


@pytest.mark.parametrize("name", DECODINGS)
def test_the_values(name):
    graph = s.Graph()
    graph.output("y", DECODINGS[name](s, s.right_shift(graph.constant(PACKED), 4)))
    y = s.compile(graph).run({})["y"]
    np.testing.assert_array_equal(y, DECODINGS[name](np, PACKED >> 4), strict=True)


PRINT_GROWTH = """
import re, sys, sartor

def peak_after(path):
    sartor.compile(sartor.load(path), threads=1, cache=False)
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024

before = peak_after(sys.argv[1])
print(peak_after(sys.argv[2]) - before)
"""


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="a sanitizer keeps freed memory")
def test_one_large_matrix_of_blocks_is_never_decoded_whole(tmp_path):
    paths = [tmp_path / "small.onnx", tmp_path / "large.onnx"]
    for path, rows in zip(paths, [256, 65_536], strict=True):
        nodes = [
            node("DequantizePacked", "q", "w", format="gguf:q4_0", shape=[rows, 2048]),
            node("Gemm", "x w", transB=1),
        ]
        blocks = np.random.default_rng(0).integers(256, size=rows * 64 * 18, dtype=np.uint8)
        onnx.save(make_model(nodes, {"x": [1, 2048]}, weights={"q": blocks}, opset=29), path)
    growth = int(subprocess.check_output([sys.executable, "-c", PRINT_GROWTH, *paths]))
    # The decoded values alone would add 1.8 times the file to the packed weights.
    assert growth < 2 * paths[1].stat().st_size
