"""Small modules that show each feature of a .pt2 file.

Each archive also holds eager mode's inputs and outputs for a few runs, in extra/runs.npz.
"""

import copy
import io
import json
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from array_formats import zip_bytes
from pt2_files import archive_files
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan
from torch.export import Dim
from torch.nn import functional
from torch.utils import _pytree as pytree

randn = torch.randn


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


@dataclass
class Program:
    module: Callable[[], nn.Module]
    runs: Callable[[], list[tuple]]
    """The arguments of each run. The first is traced."""
    dynamic_shapes: Any = None
    functionalise: bool = False


def function(body, runs, *dynamic_shapes, **options):
    shapes = (dynamic_shapes,) if dynamic_shapes else None
    return Program(lambda: Function(body), runs, shapes, **options)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2)
        )
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2))

    def forward(self, image):
        return self.head(self.features(image))


class Decoder(nn.Module):
    """It has tied weights, a transposed buffer, and weights that share a storage."""

    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(10, 8), nn.Linear(8, 10, bias=False)
        self.head.weight = self.embedding.weight
        self.norm, self.qkv = nn.LayerNorm(8), nn.Linear(8, 24)
        self.register_buffer("positions", randn(8, 16).t(), persistent=False)
        self.gain, self.shift = map(nn.Parameter, randn(2, 8))

    def forward(self, ids):
        x = self.embedding(ids) + self.positions[: ids.shape[1]]
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = functional.gelu(x + mixed.transpose(1, 2).flatten(2)) * self.gain + self.shift
        return {"logits": self.head(x), "states": (x, None, ids.shape[1])}


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.ones(4, 2))
        self.register_buffer("steps", torch.tensor(5))

    def forward(self, x):
        before = self.cache * 2
        self.cache[1:3] += x
        self.steps += 1
        return before, self.cache.sum(0) * self.steps


def write_through_views(x):
    y = x + 1
    row, column, flat, turned = y[1], y[:, 2:3], y.view(-1), y.t()
    row += 10
    turned[0] *= 2
    flat[::5] = 7
    first, second = y.chunk(2, 1)
    second -= first
    # The first of each pair shares the memory, and the second is a copy.
    pairs = [y.reshape(-1), turned.reshape(-1), y.contiguous(), turned.contiguous()]
    pairs += [y.float(), y.double(), y.detach(), y.clone()]
    pairs += [functional.dropout(y, 0.5, False), y.to(torch.float32, copy=True)]
    for step, tensor in enumerate(pairs):
        tensor += 2**step
    with torch.no_grad():
        y[2].relu_()
    return y, row, column, flat, turned, *pairs


def write_to_input(x):
    x[0] = 3
    return x.relu_() * 2


def branch_and_loop(x, limit):
    y = torch.cond(x.sum() > 0, lambda x: x * limit, lambda x: x - 1, (x,))
    z = torch.cond(x.shape[0] > 3, lambda x: x.sin(), lambda x: x.cos(), (x,))
    steps, grown = torch.while_loop(
        lambda steps, value: value.sum() < limit,
        lambda steps, value: (steps + 1, value * 2 + x.abs()),
        (torch.tensor(0), x.abs()),
    )
    return y, z, steps, grown


def scan_and_map(x):
    last, sums = scan(lambda total, row: (total + row, total * row), torch.ones(2), x)
    return last, sums, map_rows(lambda row: row.exp() + last, x)


def compute_with_sizes(x, y, count):
    rows = x.shape[0]
    scaled = x / rows**0.5 * x.sum().item()
    return scaled, y.view(rows, 2) + x, torch.ones(max(rows, 6)) * count, rows // 2 + count % 3


def use_a_computed_size(x, count):
    length = count.item()
    torch._check(length >= 0)
    torch._check(length <= x.shape[0])
    return x[:length].sum(0), torch.ones(length)


def rely_on_a_guard(x):
    return x + 1 if x.shape[0] % 3 == 1 else x - 1


def ids(*shape):
    return (torch.randint(0, 10, shape),)


def images(*sizes):
    return [(randn(batch, 3, side, side + 2),) for batch, side in sizes]


def rows(*counts, width=2):
    return lambda: [(randn(count, width),) for count in counts]


ROWS, ANY = Dim("rows", max=50), Dim.DYNAMIC
PROGRAMS = {
    "classifier": Program(
        lambda: Classifier().eval(),
        lambda: images((2, 12), (1, 9), (3, 16)),
        ({0: ANY, 2: ANY, 3: ANY},),
    ),
    "training_mode": Program(Classifier, lambda: images((2, 8), (2, 8))),
    "decoder": Program(
        Decoder, lambda: [ids(2, 5), ids(1, 16), ids(3, 1)], ({0: ANY, 1: Dim("n", max=16)},)
    ),
    "counter": Program(Counter, rows(2, 2, 2)),
    "counter_functional": Program(Counter, rows(2, 2, 2), functionalise=True),
    "views": function(write_through_views, rows(3, width=4)),
    "input_write": function(write_to_input, rows(3)),
    "input_write_functional": function(write_to_input, rows(3), functionalise=True),
    "control": function(
        branch_and_loop,
        lambda: [(randn(n, 2) + s, torch.tensor(50.0)) for n, s in [(4, 2), (2, -2), (6, -2)]],
        {0: ROWS},
        None,
    ),
    "scan": function(scan_and_map, rows(3, 5), {0: ROWS}),
    "sizes": function(
        compute_with_sizes,
        lambda: [(randn(n, 2), randn(2 * n), count) for n, count in [(5, 4), (7, 8)]],
        {0: Dim("some", min=4, max=50)},
        {0: 2 * Dim("some", min=4, max=50)},
        ANY,
    ),
    "computed_size": function(
        use_a_computed_size, lambda: [(randn(4, 2), torch.tensor(n)) for n in (3, 0, 4)]
    ),
    "guard": function(rely_on_a_guard, rows(4, 7), {0: Dim.AUTO}),
}


def eager_runs(module, runs):
    """By "RUN/input/INDEX" and "RUN/output/INDEX". An input that a run changes is an output too."""
    arrays = {}
    for number, given in enumerate(runs):
        inputs = copy.deepcopy(given)
        versions = [getattr(x, "_version", 0) for x in inputs]
        with torch.no_grad():
            outputs = [x for x in pytree.tree_leaves(module(*inputs)) if x is not None]
        changed = zip(inputs, versions, strict=True)
        outputs += [x for x, version in changed if getattr(x, "_version", 0) != version]
        for kind, values in {"input": given, "output": outputs}.items():
            for index, value in enumerate(values):
                arrays[f"{number}/{kind}/{index}"] = torch.as_tensor(value).numpy().copy()
    return arrays


def without_paths(program):
    """Keeps of each node's metadata only its last frame in this file, without the folder."""

    def pruned(entry):
        if "target" in entry:
            frames = re.findall(
                r'programs\.py", line \d+', entry["metadata"].get("stack_trace", "")
            )
            entry["metadata"] = {"stack_trace": f'File "{frames[-1]}'} if frames else {}
        return entry

    return json.dumps(json.loads(program, object_hook=pruned), separators=(",", ":"))


def archive(program):
    torch.manual_seed(0)
    module, runs = program.module(), program.runs()
    exported = torch.export.export(
        copy.deepcopy(module), copy.deepcopy(runs[0]), dynamic_shapes=program.dynamic_shapes
    )
    if program.functionalise:
        exported = exported.run_decompositions()
    torch.export.save(exported, saved := io.BytesIO())
    files = archive_files(saved.getvalue())
    del files["data/sample_inputs/model.pt"], files[".data/serialization_id"]
    files["models/model.json"] = without_paths(files["models/model.json"])
    np.savez(arrays := io.BytesIO(), **eager_runs(module, runs))
    files["extra/runs.npz"] = arrays.getvalue()
    return zip_bytes({f"model/{name}": data for name, data in files.items()}, zipfile.ZIP_DEFLATED)
