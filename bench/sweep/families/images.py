"""Resizing, sampling, regions of interest, and pixels as inputs."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

import sartor
from sweep.operands import (
    IMAGE,
    MAP,
    SMALL_MAP,
    Array,
    N,
    Operand,
    data,
    floats,
    indices,
    ints,
    octets,
    uniform,
)
from sweep.problems import Case, Problem, node, nodes, with_options


def resize(x: Operand, scale: float, mode: str, **options: Any) -> Case:
    if mode == "nearest":
        options |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return node("Resize", x, None, floats(1, 1, scale, scale), mode=mode, **options)


def make_boxes(random: Generator, n: int) -> Array:
    corners = random.uniform(0, 25, (3 * n, 2))
    return np.hstack([corners, corners + random.uniform(4, 24, corners.shape)]).astype(np.float32)


def roi_align(samples: int) -> Case:
    operands = data(1, 256, 50, 50), Operand(make_boxes), indices(1, 3 * N)
    return node(
        "RoiAlign", *operands, opset=21, output_height=7, output_width=7, sampling_ratio=samples
    )


def image_input(n: int) -> Problem:
    """Sartor converts pixels for an image input itself, and the peer has nodes for that."""
    text = "a = Transpose<perm=[2, 0, 1]>(x) b = Cast<to=1>(a) c = Unsqueeze(b, axes) y = Neg(c)"
    problem = nodes(text, x=octets(48 * N, 640, 3), axes=ints(0))(n)
    graph = sartor.Graph()
    graph.output("y", -graph.input("x", [1, 3, 48 * n, 640]))
    graph.describe("x", sartor.PortDetails(image="RGB"))
    return replace(problem, graph=graph, needs_python=True)


CASES: dict[str, Case] = {
    "Resize nearest up": resize(SMALL_MAP, 2, "nearest"),
    "Resize nearest down": resize(MAP, 0.5, "nearest"),
    "Resize linear up": resize(SMALL_MAP, 2, "linear"),
    "Resize linear down": resize(IMAGE, 0.75, "linear"),
    "Resize cubic up": resize(data(1, 3, 11 * N, 112), 2, "cubic"),
    "Resize cubic down": resize(IMAGE, 0.5, "cubic"),
    "Resize antialiased linear": resize(data(1, 3, 72 * N, 1280), 0.25, "linear", antialias=1),
    "Resize antialiased cubic": resize(data(1, 3, 48 * N, 640), 0.5, "cubic", antialias=1),
    # ONNX Runtime truncates where Sartor rounds.
    "Resize uint8": with_options(resize(octets(1, 3, 48 * N, 640), 0.5, "linear"), tolerance=0.005),
    "GridSample": node("GridSample", data(1, 64, 40, 40), uniform(-1.1, 1.1, 1, 4 * N, 40, 2)),
    "GridSample 1 channel": node(
        "GridSample", data(80 * N, 1, 24, 32), uniform(-1, 1, 80 * N, 9, 9, 2)
    ),
    "AffineGrid": node("AffineGrid", data(2, 2, 3), ints(2, 3, 24 * N, 320)),
    "RoiAlign 2 samples": roi_align(2),
    "RoiAlign adaptive": roi_align(0),
    "an image input": image_input,
}
