"""The kernels of `rnn`, `gru` and `lstm`, against their cells unrolled in float64."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from kernel_checks import check_on_every_target
from support import NARROW_CPU, WIDE_CPU, assert_close_in_norm, compile_guarded, make_model, node

import sartor as s

GATES = {"rnn": 1, "gru": 3, "lstm": 4}
PARAMETERS = ["weights", "recurrent_weights", "bias", "recurrent_bias", "peepholes"]
INPUTS = 7


@dataclass
class Layer:
    op: str
    units: int
    direction: str = "forward"
    options: dict = field(default_factory=dict)
    is_bare: bool = False
    """Whether it has no bias, peepholes, initial states or lengths."""

    @property
    def reverses(self):
        return {"forward": [False], "reverse": [True]}.get(self.direction, [False, True])

    @property
    def states(self):
        return ["hidden", "cell"] if self.op == "lstm" else ["hidden"]

    def arrays(self, steps, batch):
        """The parameters are the same for all sizes."""
        random = np.random.default_rng(0)
        ways, rows = len(self.reverses), GATES[self.op] * self.units
        shapes = {"weights": (rows, INPUTS), "recurrent_weights": (rows, self.units)}
        if not self.is_bare:
            shapes["bias"] = (rows,)
            shapes |= {"recurrent_bias": (rows,)} if self.op == "gru" else {}
            shapes |= {"peepholes": (3 * self.units,)} if self.op == "lstm" else {}
            shapes |= dict.fromkeys(self.states, (batch, self.units))
        shapes = {name: (ways, *shape) for name, shape in shapes.items()}
        shapes |= {"x": (steps, batch, INPUTS), "seed0": (steps, ways, batch, self.units)}
        shapes |= {f"seed{i + 1}": (ways, batch, self.units) for i in range(len(self.states))}
        arrays = {name: random.uniform(-1, 1, shape) for name, shape in shapes.items()}
        arrays["recurrent_weights"] /= self.units**0.5
        arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
        if not self.is_bare:
            # Sorted, so that whole blocks of rows end early.
            arrays["lengths"] = np.linspace(steps, 0, batch).astype(np.int32)
        return arrays

    def fused(self, t):
        operands = {name: x for name, x in t.items() if not name.startswith("seed")}
        return getattr(s, self.op)(**operands, direction=self.direction, **self.options)

    def unrolled(self, t):
        steps, batch, _ = t["x"].shape
        cell, zeros = getattr(s, f"{self.op}_cell"), t["seed1"][0] * 0
        outputs, last = [], []
        for way, is_reversed in enumerate(self.reverses):
            own = {name: t[name][way] for name in PARAMETERS if name in t}
            states = [t[name][way] if name in t else zeros for name in self.states]
            rows = [None] * steps
            for step in range(steps)[:: -1 if is_reversed else 1]:
                new = cell(t["x"][step], *states, **own, **self.options)
                new = new if self.op == "lstm" else [new]
                takes = True if self.is_bare else s.reshape(t["lengths"] > step, [batch, 1])
                rows[step] = s.where(takes, new[0], 0)
                states = [s.where(takes, a, b) for a, b in zip(new, states, strict=True)]
            outputs.append(s.stack(rows))
            last.append(states)
        return [s.stack(outputs, 1), *(s.stack(list(each)) for each in zip(*last, strict=True))]


def build(make, arrays, gradients, constants=(), symbolic=False):
    graph, t = s.Graph(), {}
    for name, array in arrays.items():
        shape = list(array.shape)
        if symbolic and name not in PARAMETERS:
            shape[-1 if name == "lengths" else -2] = "batch"
            shape[0] = "steps" if name in ["x", "seed0"] else shape[0]
        t[name] = (
            graph.constant(array) if name in constants else graph.input(name, shape, array.dtype)
        )
    results = list(make(t))
    for i, result in enumerate(results):
        graph.output(f"result{i}", result)
    if gradients:
        loss = sum(s.sum(result * t[f"seed{i}"]) for i, result in enumerate(results))
        names = [name for name in t if not name.startswith(("seed", "lengths"))]
        for name, gradient in zip(names, s.gradients(loss, [t[n] for n in names]), strict=True):
            graph.output(f"d{name}", gradient)
    return graph


def check(layer, program, arrays, gradients, constants=()):
    wide = {n: a.astype(np.float64) if a.dtype.kind == "f" else a for n, a in arrays.items()}
    expected = s.compile(build(layer.unrolled, wide, gradients), device="reference").run(wide)
    actual = program.run({name: a for name, a in arrays.items() if name not in constants})
    for name, array in expected.items():
        assert_close_in_norm(actual[name], array.astype(np.float32), 1e-5)


def stitched(graph):
    return s.inspect(graph, stage="stitch", cpu=NARROW_CPU).ir


AFTER = {"reset_after": True}
LAYERS = {
    "rnn": Layer("rnn", 37, "bidirectional"),
    "relu rnn of one unit": Layer("rnn", 1, options={"activations": "relu"}, is_bare=True),
    "gru": Layer("gru", 37, "bidirectional"),
    "bare gru": Layer("gru", 32, "reverse", is_bare=True),
    "gru reset after": Layer("gru", 19, "bidirectional", AFTER),
    "bare gru reset after": Layer("gru", 64, options=AFTER, is_bare=True),
    "lstm": Layer("lstm", 21, "bidirectional"),
    "bare lstm": Layer("lstm", 32, is_bare=True),
    "hard lstm": Layer("lstm", 5, "reverse", {"activations": "hard_sigmoid(0.6, 0.5) relu tanh"}),
}
each_layer = pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)


@each_layer
@pytest.mark.parametrize(("cpu", "side"), [(NARROW_CPU, "start"), (WIDE_CPU, "end")])
def test_values_and_gradients_at_symbolic_sizes(layer, cpu, side):
    graph = build(layer.fused, layer.arrays(2, 3), True, symbolic=True)
    program = compile_guarded(graph, side, cpu=cpu)
    for steps, batch in [(4, 1), (3, 17), (1, 2)]:
        check(layer, program, layer.arrays(steps, batch), True)


@each_layer
@pytest.mark.parametrize(("batch", "gradients"), [(1, False), (9, False), (9, True)])
def test_constant_weights_at_static_sizes(layer, batch, gradients):
    arrays = layer.arrays(3, batch)
    program = compile_guarded(build(layer.fused, arrays, gradients, PARAMETERS), "end")
    check(layer, program, arrays, gradients, PARAMETERS)


@each_layer
def test_the_loops_that_other_back_ends_run(layer):
    arrays = layer.arrays(3, 4)
    check(layer, s.compile(build(layer.fused, arrays, True), device="reference"), arrays, True)


@each_layer
def test_a_layer_and_its_gradient_are_one_op_each(layer):
    ir = stitched(build(layer.fused, layer.arrays(2, 3), True, symbolic=True))
    counts = [ir.count(op) for op in [".recurrence_core", ".recurrence_gradient", ".while_loop"]]
    assert counts == [1, 1, 0]


@pytest.mark.parametrize("op", GATES)
def test_imported_layers_on_every_target(op, tmp_path):
    layer = Layer(op, 22, "bidirectional", is_bare=True)
    weights = {name: layer.arrays(1, 1)[name] for name in PARAMETERS[:2]}
    nodes = [
        node(op.upper(), "x weights recurrent_weights", hidden_size=22, direction="bidirectional")
    ]
    model = make_model(nodes, {"x": ["steps", "batch", INPUTS]}, weights=weights)
    check_on_every_target(model, [{"x": layer.arrays(5, n)["x"]} for n in [1, 11]], tmp_path)


@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_gradients_are_exported(name, tmp_path):
    layer = LAYERS[name]
    graph = build(layer.fused, layer.arrays(2, 3), True, symbolic=True)
    s.export_graph(graph, "onnx", tmp_path / "model.onnx")
    check(layer, s.compile(s.load(tmp_path / "model.onnx")), layer.arrays(3, 4), True)


@pytest.mark.parametrize("gradients", [False, True])
@pytest.mark.parametrize("op", GATES)
def test_clip(op, gradients):
    layer = Layer(op, 9, "bidirectional", {"clip": 0.4})
    arrays = layer.arrays(3, 4)
    check(layer, s.compile(build(layer.fused, arrays, gradients)), arrays, gradients)


def test_no_steps_pass_the_states_and_their_gradients_through():
    layer = LAYERS["lstm"]
    arrays = layer.arrays(0, 3)
    results = s.compile(build(layer.fused, arrays, True, symbolic=True)).run(arrays)
    for i, state in enumerate(layer.states, 1):
        np.testing.assert_array_equal(results[f"result{i}"], arrays[state])
        np.testing.assert_array_equal(results[f"d{state}"], arrays[f"seed{i}"])
    assert not results["drecurrent_weights"].any()


def test_padding_does_not_reach_the_results():
    layer = LAYERS["gru"]
    arrays = layer.arrays(4, 7)
    program = s.compile(build(layer.fused, arrays, True))
    expected = program.run(arrays)
    arrays["x"][np.arange(4)[:, None] >= arrays["lengths"]] = np.nan
    actual = program.run(arrays)
    for name in ["result0", "result1", "dhidden", "drecurrent_weights", "dx"]:
        np.testing.assert_array_equal(actual[name], expected[name])


def test_bits_do_not_depend_on_the_threads():
    layer = Layer("lstm", 48, "bidirectional")
    arrays = layer.arrays(20, 26)
    graph = build(layer.fused, arrays, True)
    np.testing.assert_equal(*(dict(s.compile(graph, threads=n).run(arrays)) for n in [1, 3]))


LARGE = Layer("gru", 224, options=AFTER, is_bare=True)
"""Its recurrent weights overflow the L2 cache of AVX2, and of NEON."""


@pytest.mark.parametrize(
    ("batch", "constants", "has_kernel"), [(1, [], False), (16, [], True), (16, PARAMETERS, False)]
)
def test_large_weights_take_the_kernel_only_to_save_packing(batch, constants, has_kernel):
    ir = stitched(build(LARGE.fused, LARGE.arrays(2, batch), False, constants))
    assert (".recurrence_core" in ir, ".while_loop" in ir) == (has_kernel, not has_kernel)


def test_large_weights_branch_on_a_symbolic_batch():
    graph = build(LARGE.fused, LARGE.arrays(2, 3), True, symbolic=True)
    assert stitched(graph).count(".cond") == 2
    program = compile_guarded(graph, "end", cpu=NARROW_CPU)
    for batch in [1, 16]:
        check(LARGE, program, LARGE.arrays(2, batch), True)
