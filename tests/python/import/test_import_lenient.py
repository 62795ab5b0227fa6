"""Models and runs that break ONNX's rules in ways that ONNX Runtime accepts."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from single_nodes import check_node
from support import assert_close, make_model, node, normal, run_onnxruntime, run_tool

import sartor

DEVICES = pytest.mark.parametrize("device", ["cpu", "reference"])


def load(model):
    return sartor.load(model.SerializeToString())


def check_runs(model, runs, program=None, **options):
    program = program or sartor.compile(load(model), **options)
    for inputs in runs:
        expected = run_onnxruntime(model, inputs)
        for pair in zip(program.run(inputs).values(), expected, strict=True):
            assert_close(*pair, cancels=True)
    return program


def reloaded(program, folder):
    program.save(folder / "model.sartor")
    return sartor.load_program(folder / "model.sartor")


def subgraph(nodes, outputs="z", inputs=()):
    outputs = [onnx.ValueInfoProto(name=name) for name in outputs.split()]
    return helper.make_graph(nodes, "subgraph", list(inputs), outputs)


def constant(name, value):
    return node("Constant", "", name, value=numpy_helper.from_array(np.asarray(value)))


X = {"x": np.array([-1, 2, 3], np.float32)}


def test_unsorted_nodes_in_graphs_subgraphs_and_functions():
    branch = subgraph([node("Neg", "inner", "z"), node("Add", "late x", "inner")])
    nodes = [
        node("If", "flag", then_branch=branch, else_branch=branch),
        node("Twice", "early", "late", domain="own"),
        node("Relu", "x", "early"),
    ]
    model = make_model(nodes, {"x": [3], "flag": ([], "bool")})
    body = [node("Add", "t t", "b"), node("Abs", "a", "t")]
    model.functions.append(helper.make_function("own", "Twice", ["a"], ["b"], body, []))
    y = sartor.compile(load(model)).run(X | {"flag": np.array(True)})["y"]
    assert y.tolist() == [1, -6, -9]


def test_a_cycle_is_refused():
    with pytest.raises(sartor.Error, match="an earlier result"):
        load(make_model([node("Relu", "a"), node("Neg", "y", "a")], {"x": [3]}))


@pytest.mark.parametrize("constants", [0, 2])
def test_the_last_of_repeated_constants_wins(constants):
    nodes = [constant("w", np.float32(30 + i)) for i in range(constants)]
    model = make_model([*nodes, node("Add", "x w")], {"x": [3]}, weights={"w": np.float32(10)})
    model.graph.initializer.append(numpy_helper.from_array(np.array(20, np.float32), "w"))
    check_runs(model, [X])


def test_unused_strings_private_attributes_and_domains_that_are_not_imported():
    note = np.array(["version 2"], object)
    nodes = [
        constant("remark", note),
        node("Binarizer", "x", "bits", domain="ai.onnx.ml", __tool=1),
        node("QuickGelu", "bits", domain="com.microsoft"),
    ]
    model = make_model(nodes, {"x": [3]}, weights={"note": note})
    model.graph.input.append(helper.make_tensor_value_info("note", TensorProto.STRING, [1]))
    check_runs(model, [X])


def test_an_unused_initializer_may_be_damaged():
    model = make_model([node("Neg", "x")], {"x": [3]})
    model.graph.initializer.append(TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3]))
    check_runs(model, [X])
    model.graph.node[0].input[0] = "w"
    with pytest.raises(sartor.Error, match=r"expected 3 elements for float32\[3\], got 0"):
        load(model)


def test_external_data_of_length_zero(tmp_path):
    model = make_model([node("Add", "x w")], {"x": [3]}, weights={"w": X["x"]})
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "w.bin", 4, 0)
    model.graph.initializer[0].ClearField("raw_data")
    (tmp_path / "w.bin").write_bytes(np.arange(5, dtype=np.float32).tobytes())
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert sartor.compile(sartor.load(tmp_path / "m.onnx")).run(X)["y"].tolist() == [0, 4, 6]


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32"])
def test_narrow_sparse_indices(dtype):
    model = make_model([node("Add", "x w")], {"x": [3]})
    values = numpy_helper.from_array(np.array([5], np.float32), "w")
    indices = numpy_helper.from_array(np.array([2], dtype))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [3]))
    assert sartor.compile(load(model)).run(X)["y"].tolist() == [-1, 2, 8]


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("Affine", [], {"alpha": 2.0, "beta": -1.0}),
        ("Crop", [], {"border": [1, 2, 3, 1]}),
        ("Crop", [], {"border": [1, 2, 0, 0], "scale": [2, 3]}),
        ("DynamicSlice", [[1, -3], [4, 9], [2, 3]], {}),
        ("ImageScaler", [], {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("LayerNormalization", [normal(7), normal(7)], {}),
        ("MeanVarianceNormalization", [], {}),
        ("MeanVarianceNormalization", [], {"across_channels": 1, "normalize_variance": 0}),
        ("MemcpyToHost", [], {}),
        ("ParametricSoftplus", [], {"alpha": 2.0, "beta": 0.5}),
        ("Scale", [], {"scale": 3.0}),
        ("ScaledTanh", [], {"alpha": 2.0, "beta": 0.5}),
    ],
)
def test_experimental_ops(op, operands, attributes):
    check_node(op, 8, [normal(2, 3, 6, 7), *operands], **attributes)


@pytest.mark.parametrize(
    ("op", "opset", "operands", "attributes"),
    [
        ("Reshape", 4, [normal(2, 3, 4)], {"shape": [0, -1, 2]}),
        ("Squeeze", 13, [normal(1, 3), [0, -2]], {}),
        ("ReduceSum", 13, [normal(2, 3), [1, 1]], {}),
        ("ReduceMean", 13, [normal(2, 3)], {"axes": [1, -1]}),
        ("Expand", 13, [normal(1), 3], {}),
        ("Clip", 13, [normal(), np.float32([0.1]), np.float32([0.2])], {}),
        ("Conv", 13, [normal(1, 1, 4), normal(1, 1, 2)], {"auto_pad": "", "pads": [1, 0]}),
        ("RoiAlign", 16, [normal(1, 1, 4, 4), np.float32([[0, 0, 2, 3]]), [0]], {"mode": "AVG"}),
    ],
)
def test_loose_operands_and_attributes(op, opset, operands, attributes):
    check_node(op, opset, operands, **attributes)


@pytest.mark.parametrize("mode", ["SAME_LOWER", "VALID"])
def test_auto_pad_overrides_pads(mode):
    check_node("MaxPool", 17, [normal(1, 2, 7)], kernel_shape=[4], pads=[0, 3], auto_pad=mode)


@pytest.mark.parametrize(
    ("op", "opset", "options"),
    [
        ("MaxPool", 17, {}),
        ("MaxPool", 17, {"ceil_mode": 1}),
        ("MaxPool", 17, {"dilations": [2, 1], "kernel_shape": [3, 2]}),
        ("AveragePool", 17, {"auto_pad": "VALID"}),
        ("AveragePool", 17, {"count_include_pad": 1}),
        ("AveragePool", 19, {"count_include_pad": 1}),
        ("LpPool", 18, {}),
    ],
)
def test_pools_on_short_inputs(op, opset, options):
    nodes = [node(op, "x", **{"kernel_shape": [5, 2], "strides": [2, 1]} | options)]
    runs = [{"x": normal(1, 2, height, 3)} for height in [7, 4, 3, 2, 5]]
    check_runs(make_model(nodes, {"x": [1, 2, "height", 3]}, opset=opset), runs)
    for inputs in runs[1:3]:
        check_runs(make_model(nodes, {"x": list(inputs["x"].shape)}, opset=opset), [inputs])


def test_pinned_sizes_may_leave_a_pool_no_window():
    model = make_model([node("MaxPool", "x", "y at", kernel_shape=[3])], {"x": [1, 1, "n"]})
    check_runs(model, [{"x": normal(1, 1, 2)}], dims={"n": 2})


JOINING = make_model([node("Concat", "a b", axis=0)], {"a": ["n", "m"], "b": ["k", "j"]})


def joining(a, b):
    return {"a": normal(*a), "b": normal(*b)}


@DEVICES
def test_empty_operands_of_concat_may_have_other_sizes(device):
    shapes = [((2, 4), (3, 4)), ((0, 1), (3, 4)), ((2, 5), (0, 4)), ((0, 1), (0, 3))]
    program = check_runs(JOINING, [joining(*pair) for pair in shapes], device=device)
    with pytest.raises(sartor.Error, match=r"Concat.*5.*4"):
        program.run(joining((1, 5), (3, 4)))


def test_a_loop_may_grow_a_tensor_from_an_empty_one_of_other_sizes():
    types = [("i", TensorProto.INT64), ("go", TensorProto.BOOL), ("rows", TensorProto.FLOAT)]
    body = subgraph(
        [node("Identity", "go", "on"), node("Concat", "rows x", "z", axis=0)],
        "on z",
        [
            helper.make_tensor_value_info(*pair, [] if i < 2 else None)
            for i, pair in enumerate(types)
        ],
    )
    weights = {"count": 3, "yes": True, "start": np.zeros((0, 0), np.float32)}
    model = make_model([node("Loop", "count yes start", body=body)], {"x": [1, 4]}, weights=weights)
    check_runs(model, [{"x": normal(1, 4)}])


SHARED = make_model(
    [node("Shape", "b", "sizes"), node("Transpose", "a", "t"), node("MatMul", "b t")],
    {"a": ["n", 4], "b": ["n", 4]},
    ["y", "sizes"],
)


@DEVICES
def test_axes_that_share_a_name_may_differ(device):
    shapes = [((3, 4), (3, 4)), ((5, 4), (2, 4)), ((0, 4), (7, 4)), ((2, 4), (2, 4))]
    program = check_runs(SHARED, [joining(*pair) for pair in shapes], device=device)
    with pytest.raises(sartor.Error, match=r'"b": expected float32\[n, 4\], got float32\[2, 3\]'):
        program.run(joining((5, 4), (2, 3)))


def test_only_runs_that_break_a_rule_compile_more():
    program = sartor.compile(load(SHARED))
    kernels = len(program.placement())
    assert program.outputs["y"].shape == ("n", "n")
    program.run(joining((3, 4), (3, 4)))
    assert len(program.placement()) == kernels
    program.run(joining((3, 4), (2, 4)))
    both = len(program.placement())
    program.run(joining((1, 4), (9, 4)))
    assert len(program.placement()) == both > kernels


def test_pinned_symbols_and_changed_graphs_stay_strict():
    graph = load(SHARED)
    with pytest.raises(sartor.Error, match=r"expected float32\[3, 4\]"):
        sartor.compile(graph, dims={"n": 3}).run(joining((3, 4), (2, 4)))
    graph.output("more", graph.tensor("t"))
    with pytest.raises(sartor.Error, match="n is already 3"):
        sartor.compile(graph).run(joining((3, 4), (2, 4)))


def test_a_model_that_works_only_where_shared_names_differ():
    nodes = [node("Pad", "a pads", "longer"), node("Concat", "longer b", axis=1)]
    model = make_model(nodes, {"a": ["n", 2], "b": ["n", 3]}, weights={"pads": [1, 0, 0, 0]})
    check_runs(model, [joining((2, 2), (3, 3))])


SCALED = make_model([node("Mul", "a b"), node("Neg", "b", "z")], {"a": [3], "b": []}, ["y", "z"])


def test_a_scalar_input_takes_any_rank():
    check_runs(SCALED, [joining((3,), shape) for shape in [(), (1,), (1, 1), (3,), (1,), ()]])


def positive_places(*nodes, weights=None):
    first = [node("Greater", "x zero", "mask"), node("NonZero", "mask", "places")]
    return make_model(
        [*first, *nodes], {"x": ["n"]}, weights={"zero": np.float32(0)} | (weights or {})
    )


COUNTS = [
    {"x": np.array([i + 1 if i < count else -i - 1 for i in range(5)], np.float32)}
    for count in [3, 1, 0, 1, 5]
]
SQUEEZED = positive_places(node("Squeeze", "places", "list"), node("Gather", "x list"))


@DEVICES
def test_squeeze_where_a_size_depends_on_data(device):
    check_runs(SQUEEZED, COUNTS, device=device)


def test_branches_of_different_rank_that_data_chooses():
    nodes = [
        node("ReduceSum", "x", "total", keepdims=0),
        node("Greater", "total zero", "flag"),
        node(
            "If",
            "flag",
            then_branch=subgraph([node("Squeeze", "places", "z")]),
            else_branch=subgraph([node("Unsqueeze", "places first", "z")]),
        ),
    ]
    last = {"x": np.array([-1, -1, 9], np.float32)}
    check_runs(positive_places(*nodes, weights={"first": [0]}), [*COUNTS, last])


@pytest.mark.parametrize("is_in_branch", [False, True])
def test_a_first_guess_may_leave_the_model_ill_typed(is_in_branch):
    # Only a scalar becomes a vector that joins the other.
    nodes = [
        node("Squeeze", "places", "place"),
        node("Unsqueeze", "place first", "row"),
        node("Concat", "row first", "z", axis=0),
    ]
    if is_in_branch:
        other = subgraph([node("Identity", "first", "z")])
        nodes = [
            node("Size", "x", "count"),
            node("Cast", "count", "flag", to=TensorProto.BOOL),
            node("If", "flag", "chosen", then_branch=subgraph(nodes), else_branch=other),
        ]
    last = node("Neg", nodes[-1].output[0])
    program = check_runs(positive_places(*nodes, last, weights={"first": [0]}), COUNTS[1:2])
    with pytest.raises(sartor.Error, match="Concat"):
        program.run(COUNTS[0])


def test_a_check_of_input_sizes_waits_for_the_guess_before_it():
    # With the first guess, the sum would need 2 elements in x.
    nodes = [
        node("Squeeze", "places", "place"),
        node("Shape", "place", "sizes"),
        node("Size", "sizes", "rank"),
        node("Add", "rank ones", "width"),
        node("Expand", "zero width", "zeros"),
        node("Add", "x zeros"),
    ]
    check_runs(positive_places(*nodes, weights={"ones": [1]}), COUNTS[1:2])


def test_an_axis_that_depends_on_data():
    nodes = [node("ArgMax", "x", "axis"), node("ReduceSum", "w axis", keepdims=0)]
    model = make_model(nodes, {"x": ["n"]}, weights={"w": normal(2, 3, 4)})
    check_runs(model, [{"x": row} for row in np.eye(3, dtype=np.float32)[[2, 0, 1, 2]]])


def test_a_rank_that_changes_between_iterations_fails_the_run():
    types = [("i", TensorProto.INT64), ("go", TensorProto.BOOL)]
    nodes = [
        node("Identity", "go", "on"),
        node("Less", "i x", "mask"),
        node("NonZero", "mask", "places"),
        node("Squeeze", "places", "list"),
        node("ReduceSum", "list", "z", keepdims=0),
    ]
    body = subgraph(nodes, "on z", [helper.make_tensor_value_info(*pair, []) for pair in types])
    weights = {"count": 2, "yes": True}
    model = make_model(
        [node("Loop", "count yes", body=body)], {"x": (["n"], "int64")}, weights=weights
    )
    program = check_runs(model, [{"x": np.array([0, 5])}, {"x": np.array([5, 0, 5])}])
    with pytest.raises(sartor.Error, match="the same in all iterations"):
        program.run({"x": np.array([1, 5])})


def test_a_package_holds_both_outcomes_of_a_guess(tmp_path):
    check_runs(SQUEEZED, COUNTS, reloaded(sartor.compile(load(SQUEEZED)), tmp_path))


def test_a_rank_that_depends_on_data_is_not_exported(tmp_path):
    with pytest.raises(sartor.Error, match=r"depends on data, .*Squeeze.*compiled and run"):
        sartor.export_graph(load(SQUEEZED), "onnx", tmp_path / "copy.onnx")


@pytest.mark.parametrize(
    ("model", "usual", "unusual"),
    [
        (SHARED, joining((3, 4), (3, 4)), joining((5, 4), (2, 4))),
        (SCALED, joining((3,), ()), joining((3,), (1,))),
        (JOINING, joining((1, 4), (3, 4)), joining((0, 1), (3, 4))),
    ],
)
def test_packages_take_what_their_examples_break(model, usual, unusual, tmp_path):
    plain = check_runs(model, [usual], reloaded(sartor.compile(load(model)), tmp_path))
    with pytest.raises(sartor.Error, match=r"given to `prepare` \(-i\), before it was saved"):
        plain.run(unusual)
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", **unusual)
    package = tmp_path / "prepared.sartor"
    result = run_tool(
        "sartor", "compile", tmp_path / "m.onnx", "-i", tmp_path / "in.npz", "-o", package
    )
    assert result.returncode == 0, result.stderr
    check_runs(model, [usual, unusual, usual], sartor.load_program(package))
