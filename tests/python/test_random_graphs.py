"""Random graphs, compiled against the reference: stitching meets orders that no case lists."""

import contextlib
import os

import numpy as np
from gpu_checks import IS_FULL, compile_whole
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import NARROW_CPU, WIDE_CPU, compile_guarded
from tosa_cases import sizes_of

import sartor as s

# Around the edges of vectors and tiles.
SIZES = [0, 1, 1, 2, 3, 5, 6, 7, 8, 9, 15, 16, 17, 33]


class Builder:
    def __init__(self, random):
        self.random = random
        self.graph = s.Graph()
        self.values = np.random.default_rng(random.randrange(2**32))
        self.inputs = {}
        self.symbols = {}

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

    def convolve(self, x):
        r = self.random
        channels = self.size_of(x.shape[1])
        groups = r.choice([1, r.choice([n for n in range(1, channels + 2) if channels % n == 0])])
        kernel = self.kernel(x)
        outputs = groups * r.choice([1, 1, 2]) if groups > 1 else r.choice(SIZES)
        weights = self.leaf([outputs, channels // groups, *kernel], may_be_symbolic=False) / 4
        return s.conv(x, weights, groups=groups, **self.geometry(kernel))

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

    def grow_dynamically(self, x, other):
        """Steps that need no size's value, and steps that give sizes which depend on data."""
        r = self.random
        axis = self.axis(x)
        steps = [
            lambda: self.branch(x, other),
            lambda: self.loop(x),
            lambda: s.list_concatenate(s.make_list([x, other, x * 2]), axis),
            lambda: s.compress(s.arange(self.graph.constant(0), x.shape[axis]) % 3 > 0, x, axis),
            lambda: s.cumsum(x, axis) / 4,
            lambda: s.sort(x, axis),
            lambda: s.tanh(x) + other,
            lambda: s.transpose(x, r.sample(range(x.ndim), x.ndim)),
            lambda: s.reshape(x, [x.shape[0], -1]),
            lambda: s.slice(x, [r.randint(-3, 3)], [99], [axis], [r.choice([1, 2])]),
            lambda: s.softmax(x, axis),
            lambda: s.sum(x, axis, True) / 4,
            lambda: x @ s.transpose(x, [*range(x.ndim - 2), -1, -2]) / 8,
            lambda: self.pool(x),
        ]
        return r.choice(steps)()

    def grow(self, x, other):
        r = self.random
        kernel = [2] * (x.ndim - 2)
        steps = [
            lambda: s.tanh(x),
            lambda: s.relu(x) - 0.25,
            lambda: x + other,
            lambda: x * self.operand_for(x),
            lambda: self.operand_for(x) - x,
            lambda: s.transpose(x, r.sample(range(x.ndim), x.ndim)),
            lambda: s.reshape(x, [*x.shape[: r.randint(0, x.ndim)], -1]),
            lambda: s.reshape(x, r.sample(x.shape, x.ndim)),
            lambda: s.expand_dims(x, self.axis(x)),
            lambda: s.broadcast_to(x, [r.choice([1, 2, 3]), *x.shape]),
            lambda: s.slice(
                x,
                [r.randint(-3, 3)],
                [r.choice([-1, 99, -99])],
                [self.axis(x)],
                [r.choice([1, 2, -1])],
            ),
            lambda: s.concatenate([x, r.choice([x, other])], self.axis(x)),
            lambda: s.take(x, np.array(r.choice([0, [0, -1, 0], [[-1], [0]]])), self.axis(x)),
            lambda: s.sum(x, self.axis(x), r.random() < 0.5) / 4,
            lambda: s.flip(x, self.axis(x)),
            lambda: s.tile(x, [r.choice([1, 2]) for _ in x.shape]),
            lambda: s.triu(x, r.randint(-2, 2)),
            lambda: s.var(x, self.axis(x)),
            lambda: s.conv_transpose(
                x, self.leaf([self.size_of(x.shape[1]), 3, *kernel]) / 4, **self.geometry(kernel)
            ),
            lambda: s.softmax(x, self.axis(x)),
            lambda: s.layer_norm(x, epsilon=0.5),
            lambda: x @ self.leaf([x.shape[-1], r.choice(SIZES)]) / 4,
            lambda: x @ other / 4,
            lambda: self.convolve(x),
            lambda: self.convolve(x),
            lambda: self.pool(x),
        ]
        return r.choice(steps)()


def check_against_reference(builder):
    side, cpu = (
        builder.random.choice(["start", "end"]),
        builder.random.choice(["native", NARROW_CPU, WIDE_CPU]),
    )
    program = compile_guarded(builder.graph, side, cpu=cpu)
    if IS_FULL:
        program = compile_whole(builder.graph, builder.random.choice([None, side]))
    try:
        expected = s.compile(builder.graph, device="reference").run(builder.inputs)
    except s.Error as error:
        # A requirement on symbols that these sizes do not meet.
        with np.testing.assert_raises(s.Error, msg=str(error)):
            program.run(builder.inputs)
        return
    results = [*program.run(builder.inputs).items()]
    if builder.random.random() < 0.3 and all(array.size for array in builder.inputs.values()):
        try:
            parts = s.partition_graph(builder.graph, dims=sizes_of(builder.graph, builder.inputs))
            results += s.compile(parts.graph, device="reference").run(builder.inputs).items()
        except s.Error as error:
            assert "expected a graph with fixed ranks" in str(error)
    for name, actual in results:
        # A result may be small by cancellation, and still carry the rounding of operands near 1.
        scale = np.abs(expected[name]).max(initial=1, where=np.isfinite(expected[name]))
        np.testing.assert_allclose(actual, expected[name], 0, 1e-4 * scale, strict=True)


SETTINGS = settings(
    max_examples=int(os.environ.get("SARTOR_RANDOM_GRAPHS", 1000)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@SETTINGS
@given(st.randoms(use_true_random=True))
def test_compiled_matches_reference(random):
    builder = Builder(random)
    shape = [random.choice(SIZES[: 9 if axis else None]) for axis in range(random.randint(1, 4))]
    tensors = [builder.leaf(random.sample(shape, len(shape)), may_be_constant=False)]
    for _ in range(12):
        with contextlib.suppress(s.Error, IndexError, ZeroDivisionError):
            tensor = builder.grow(random.choice(tensors[-2:]), random.choice(tensors))
            sizes = [builder.size_of(size) for size in tensor.shape]
            if min(sizes, default=0) >= 0 and np.prod(sizes) < 20000:
                tensors.append(tensor)
    for i, tensor in enumerate([tensors[-1], random.choice(tensors)]):
        builder.graph.output(f"y{i}", tensor)

    check_against_reference(builder)


@settings(SETTINGS, max_examples=SETTINGS.max_examples // 3)
@given(st.randoms(use_true_random=True))
def test_compiled_control_flow_matches_reference(random):
    builder = Builder(random)
    shape = [random.choice(SIZES[: 6 if axis else None]) for axis in range(random.randint(1, 3))]
    tensors = [builder.leaf(random.sample(shape, len(shape)), may_be_constant=False)]
    for _ in range(5):
        with contextlib.suppress(s.Error, IndexError):
            tensor = builder.grow_dynamically(tensors[-1], random.choice(tensors))
            if tensor.type.shape is not None:
                tensors.append(tensor)
    for i, tensor in enumerate([tensors[-1], random.choice(tensors)]):
        builder.graph.output(f"y{i}", tensor)
    check_against_reference(builder)


@SETTINGS
@given(st.randoms(use_true_random=True))
def test_compiled_windows_match_reference(random):
    builder = Builder(random)
    spatial = [
        *(random.randint(1, 9) for _ in range(random.choice([0, 1, 1, 1, 2]))),
        random.randint(1, 40),
    ]
    x = builder.leaf(
        [random.choice([1, 2]), random.choice(SIZES[1:]), *spatial], may_be_constant=False
    )
    while not builder.graph.outputs:
        with contextlib.suppress(s.Error):
            builder.graph.output(
                "y", random.choice([builder.convolve, builder.convolve, builder.pool])(x)
            )
    check_against_reference(builder)
