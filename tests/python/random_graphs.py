"""Builds a random graph from a seed, and compares programs with the reference interpreter."""

import os
import re
from random import Random
from typing import NamedTuple

import numpy as np
import pytest

import sartor as s

# Around the edges of vectors and tiles.
SIZES = [0, 1, 1, 2, 3, 5, 6, 7, 8, 9, 15, 16, 17, 33]
# How an op may refuse a random choice of operands. Any other error fails the test.
REFUSALS = re.compile(
    r"to broadcast, the sizes of axis|must have rank \d or more|operands must have one rank"
    r"|a scalar has no axes|the axis must be from -1 to 0, got -2|the sizes of axis .* must match"
    r"|must fit the padded input|the result's size must be 1 or more|must equal the second's rows"
    r"|a size of -1 needs the others to be above 0|picking an entry needs an axis of size 1"
    r"|the tensors of the list must agree in shape"
)


class Node(NamedTuple):
    tensor: s.Tensor
    steps: frozenset = frozenset()
    """The names of the steps that led to the tensor."""


class Builder:
    def __init__(self, random):
        self.random = random
        self.graph = s.Graph()
        self.values = np.random.default_rng(random.randrange(2**32))
        self.inputs = {}
        self.symbols = {}
        self.offered_steps = set()
        self.steps_behind = {}
        """For each output, the names of the steps that it depends on."""

    def leaf(self, shape, may_be_constant=True, may_be_symbolic=True):
        sizes = [self.size_of(size) for size in shape]
        array = self.values.standard_normal(sizes).astype(np.float32)
        if may_be_constant and self.random.random() < 0.5:
            return self.graph.constant(array)
        name = f"x{len(self.inputs)}"
        self.inputs[name] = array
        return self.graph.input(
            name, [self.maybe_symbol(n) if may_be_symbolic else n for n in sizes]
        )

    def size_of(self, size):
        return (
            size if isinstance(size, int) else eval(str(size).replace("/", "//"), self.functions())
        )

    def functions(self):
        return self.symbols | {"broadcast": lambda *sizes: next((n for n in sizes if n != 1), 1)}

    def maybe_symbol(self, size):
        if self.random.random() < 0.7:
            return size
        name = f"n{size}{self.random.choice('ab')}"
        self.symbols[name] = size
        return name

    def axis(self, x):
        return self.random.randrange(-1, max(x.ndim, 1))

    def operand_for(self, x):
        return self.leaf(
            [self.random.choice([n, n, 1]) for n in x.shape[self.random.randint(0, x.ndim) :]]
        )

    def channels_of(self, x):
        """Any number will do for a tensor with no such axis, since the op refuses its rank."""
        return self.size_of(x.shape[1]) if x.ndim > 1 else 1

    def convolve(self, x):
        r = self.random
        channels = self.channels_of(x)
        groups = r.choice([1, r.choice([n for n in range(1, channels + 2) if channels % n == 0])])
        kernel = self.kernel(x)
        outputs = groups * r.choice([1, 1, 2]) if groups > 1 else r.choice(SIZES)
        weights = self.leaf([outputs, channels // groups, *kernel], may_be_symbolic=False) / 4
        return s.conv(x, weights, groups=groups, **self.geometry(kernel))

    def convolve_transposed(self, x):
        kernel = [2] * (x.ndim - 2)
        weights = self.leaf([self.channels_of(x), 3, *kernel]) / 4
        return s.conv_transpose(x, weights, **self.geometry(kernel))

    def pool(self, x):
        kernel = self.kernel(x)
        op = self.random.choice([s.max_pool, s.average_pool])
        return op(x, kernel, ceil_mode=self.random.random() < 0.3, **self.geometry(kernel))

    def kernel(self, x):
        return [self.random.choice([1, 2, 3, 3, 5, 8]) for _ in x.shape[2:]]

    def geometry(self, kernel):
        r = self.random
        return {
            "strides": [r.choice([1, 1, 2, 3]) for _ in kernel],
            "dilations": [r.choice([1, 1, 1, 2]) for _ in kernel],
            "pads": [r.choice([0, r.randrange(k)]) for k in kernel * 2],
        }

    def branch(self, x, other):
        """Its two sides mostly differ in some size."""
        predicate = self.graph.input(f"x{len(self.inputs)}", [], "bool")
        self.inputs[f"x{len(self.inputs)}"] = np.bool_(self.random.random() < 0.5)
        axis = self.axis(x)
        return s.cond(predicate, lambda: s.tanh(x) * other, lambda: s.concatenate([x, -x], axis))[0]

    def loop(self, x):
        axis, cut = self.axis(x), self.random.randint(0, 2)

        def body(_, grown, total):
            longer = s.concatenate([s.slice(grown, [cut], [99], [axis]), s.tanh(total)], axis)
            return longer, total * 0.5 + s.sum(longer, axis, True) / 8

        return self.random.choice(s.for_loop(0, self.random.randint(0, 3), body, [x, x]))

    def dynamic_steps(self, x, other):
        """Steps that need no size's value, and steps that give sizes which depend on data."""
        r = self.random
        axis = self.axis(x)
        return {
            "cond": lambda: self.branch(x, other),
            "for_loop": lambda: self.loop(x),
            "list_concatenate": lambda: s.list_concatenate(s.make_list([x, other, x * 2]), axis),
            "compress": lambda: s.compress(
                s.arange(self.graph.constant(0), x.shape[axis]) % 3 > 0, x, axis
            ),
            "cumsum": lambda: s.cumsum(x, axis) / 4,
            "sort": lambda: s.sort(x, axis),
            "add": lambda: s.tanh(x) + other,
            "transpose": lambda: s.transpose(x, r.sample(range(x.ndim), x.ndim)),
            "reshape": lambda: s.reshape(x, [x.shape[0], -1]),
            "slice": lambda: s.slice(x, [r.randint(-3, 3)], [99], [axis], [r.choice([1, 2])]),
            "softmax": lambda: s.softmax(x, axis),
            "sum": lambda: s.sum(x, axis, True) / 4,
            "matmul": lambda: x @ s.transpose(x, [*range(x.ndim - 2), -1, -2]) / 8,
            "pool": lambda: self.pool(x),
        }

    def static_steps(self, x, other):
        r = self.random
        return {
            "tanh": lambda: s.tanh(x),
            "relu": lambda: s.relu(x) - 0.25,
            "add": lambda: x + other,
            "multiply": lambda: x * self.operand_for(x),
            "subtract": lambda: self.operand_for(x) - x,
            "transpose": lambda: s.transpose(x, r.sample(range(x.ndim), x.ndim)),
            "flatten": lambda: s.reshape(x, [*x.shape[: r.randint(0, x.ndim)], -1]),
            "reshape": lambda: s.reshape(x, r.sample(x.shape, x.ndim)),
            "expand_dims": lambda: s.expand_dims(x, self.axis(x)),
            "broadcast_to": lambda: s.broadcast_to(x, [r.choice([1, 2, 3]), *x.shape]),
            "slice": lambda: s.slice(
                x,
                [r.randint(-3, 3)],
                [r.choice([-1, 99, -99])],
                [self.axis(x)],
                [r.choice([1, 2, -1])],
            ),
            "concatenate": lambda: s.concatenate([x, r.choice([x, other])], self.axis(x)),
            "take": lambda: s.take(
                x, np.array(r.choice([0, [0, -1, 0], [[-1], [0]]])), self.axis(x)
            ),
            "sum": lambda: s.sum(x, self.axis(x), r.random() < 0.5) / 4,
            "flip": lambda: s.flip(x, self.axis(x)),
            "tile": lambda: s.tile(x, [r.choice([1, 2]) for _ in x.shape]),
            "triu": lambda: s.triu(x, r.randint(-2, 2)),
            "var": lambda: s.var(x, self.axis(x)),
            "conv_transpose": lambda: self.convolve_transposed(x),
            "softmax": lambda: s.softmax(x, self.axis(x)),
            "layer_norm": lambda: s.layer_norm(x, epsilon=0.5),
            "matmul by a leaf": lambda: x @ self.leaf([*x.shape[-1:], r.choice(SIZES)]) / 4,
            "matmul": lambda: x @ other / 4,
            "conv": lambda: self.convolve(x),
            "conv again": lambda: self.convolve(x),
            "pool": lambda: self.pool(x),
        }

    def window_steps(self, x, _):
        return {
            "conv": lambda: self.convolve(x),
            "conv again": lambda: self.convolve(x),
            "pool": lambda: self.pool(x),
        }

    def grow(self, steps_for, x, other):
        """Takes one random step from the node `x`. Gives None if the op refuses its operands."""
        steps = steps_for(x.tensor, other.tensor)
        self.offered_steps |= steps.keys()
        name = self.random.choice(list(steps))
        try:
            return Node(steps[name](), x.steps | {name})
        except s.Error as error:
            if not REFUSALS.search(str(error)):
                raise
            return None

    def first_node(self, max_rank, inner_sizes):
        r = self.random
        shape = [r.choice(inner_sizes if axis else SIZES) for axis in range(r.randint(1, max_rank))]
        return Node(self.leaf(r.sample(shape, len(shape)), may_be_constant=False))

    def output(self, *nodes):
        for i, node in enumerate(nodes):
            self.graph.output(f"y{i}", node.tensor)
            self.steps_behind[f"y{i}"] = node.steps


def build_static(builder, random):
    nodes = [builder.first_node(4, SIZES[:9])]
    for _ in range(12):
        node = builder.grow(builder.static_steps, random.choice(nodes[-2:]), random.choice(nodes))
        if node:
            sizes = [builder.size_of(size) for size in node.tensor.shape]
            # An empty tensor leaves every later one empty, so most of those are dropped.
            is_wanted = 0 not in sizes or random.random() < 0.25
            if is_wanted and min(sizes, default=0) >= 0 and np.prod(sizes) < 20000:
                nodes.append(node)
    builder.output(nodes[-1], random.choice(nodes))


def build_dynamic(builder, random):
    nodes = [builder.first_node(3, SIZES[:6])]
    for _ in range(5):
        node = builder.grow(builder.dynamic_steps, nodes[-1], random.choice(nodes))
        if node and node.tensor.type.shape is not None:
            nodes.append(node)
    builder.output(nodes[-1], random.choice(nodes))


def build_window(builder, random):
    outer = [random.randint(1, 9) for _ in range(random.choice([0, 1, 1, 1, 2]))]
    shape = [random.choice([1, 2]), random.choice(SIZES[1:]), *outer, random.randint(1, 40)]
    x = Node(builder.leaf(shape, may_be_constant=False))
    while not (node := builder.grow(builder.window_steps, x, x)):
        pass
    builder.output(node)


KINDS = {"static": build_static, "dynamic": build_dynamic, "window": build_window}


def kinds_and_seeds(default_count):
    """Dynamic graphs take longer to compile, so there are a third as many."""
    count = int(os.environ.get("SARTOR_RANDOM_GRAPHS", default_count))
    return [(kind, i) for kind in KINDS for i in range(count // 3 if kind == "dynamic" else count)]


def random_graph(kind, seed):
    builder = Builder(Random(f"{kind} {seed}"))
    KINDS[kind](builder, builder.random)
    return builder


def reference_outputs(builder):
    """None if the inputs fail a requirement on symbolic sizes, which only a run can check."""
    program = s.compile(builder.graph, device="reference")
    try:
        return program.run(builder.inputs)
    except s.Error as error:
        if not REFUSALS.search(str(error)):
            raise
        return None


def check_against_reference(builder, *programs):
    expected = reference_outputs(builder)
    for program in programs:
        if expected is None:
            with pytest.raises(s.Error, match=REFUSALS):
                program.run(builder.inputs)
            continue
        for name, actual in program.run(builder.inputs).items():
            # A result may be small by cancellation, yet carry the rounding of operands near 1.
            scale = np.abs(expected[name]).max(initial=1, where=np.isfinite(expected[name]))
            np.testing.assert_allclose(actual, expected[name], 0, 1e-4 * scale, strict=True)
