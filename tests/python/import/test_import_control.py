"""Subgraphs, functions, sequences and run-time shapes, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import assert_close, compile_guarded, make_model, node, normal, run_onnxruntime

import sartor

FLOAT, INT, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
NUMBERS = {"zero": 0, "one": 1, "two": 2, "at0": [0], "at1": [1]}


def subgraph(nodes, inputs, outputs, weights=None):
    """`inputs` and `outputs` map names to element types. The counts and flags are scalars."""

    def declare(values):
        return [
            helper.make_tensor_value_info(name, kind, None if kind == FLOAT else [])
            for name, kind in values.items()
        ]

    stored = [numpy_helper.from_array(np.asarray(v), n) for n, v in (weights or {}).items()]
    return helper.make_graph(nodes, "inner", declare(inputs), declare(outputs), stored)


def branches(condition, when_true, when_false, output="y"):
    graphs = [
        subgraph(nodes, {}, {nodes[-1].output[0]: FLOAT}) for nodes in [when_true, when_false]
    ]
    return node("If", condition, output, then_branch=graphs[0], else_branch=graphs[1])


def load(model):
    return sartor.load(model.SerializeToString())


def check(model, *runs):
    """Each run's inputs go to one program of each kind."""
    graph = load(model)
    programs = [compile_guarded(graph, "end"), sartor.compile(graph, device="reference")]
    programs.append(sartor.compile(graph))
    for inputs in runs:
        inputs = {n: v if isinstance(v, list) else np.asarray(v) for n, v in inputs.items()}
        expected = run_onnxruntime(model, inputs)
        for program in programs:
            for actual, wanted in zip(program.run(inputs).values(), expected, strict=True):
                pairs = zip(actual, wanted, strict=True) if isinstance(wanted, list) else None
                for pair in pairs or [(actual, wanted)]:
                    assert_close(*pair, 1e-5, cancels=True)


def test_nested_branches_read_outer_values():
    inner = branches("b", [node("Mul", "t w", "p")], [node("Concat", "x w", "q", axis=0)], "r")
    nodes = [node("Tanh", "x", "t"), branches("a", [inner], [node("Neg", "w", "n")])]
    inputs = {"x": ["n", 3], "a": ([], "bool"), "b": ([1], "bool")}
    check(
        make_model(nodes, inputs, weights={"w": normal(1, 3)}),
        *(
            {"x": normal(n, 3), "a": a, "b": np.array([b])}
            for n in [0, 4]
            for a in [False, True]
            for b in [False, True]
        ),
    )


def test_branches_of_different_rank():
    nodes = [
        node("Shape", "x", "rows", end=1),
        node("Equal", "rows at1", "single"),
        branches("single", [node("Squeeze", "x at0", "s")], [node("Relu", "x", "r")]),
    ]
    check(
        make_model(nodes, {"x": ["n", 3]}, weights=NUMBERS),
        *({"x": normal(n, 3)} for n in [1, 2, 1, 0]),
    )


def test_an_ill_typed_branch_fails_only_the_runs_that_take_it():
    nodes = [branches("a", [node("MatMul", "x x", "m", name="bad")], [node("Neg", "x", "n")])]
    program = sartor.compile(load(make_model(nodes, {"x": [2, 3], "a": ([], "bool")})))
    x = normal(2, 3)
    with pytest.raises(sartor.Error, match=r'"bad" \(MatMul\): .*columns \(3\) .* rows \(2\)'):
        program.run({"x": x, "a": True})
    assert_close(program.run({"x": x, "a": False})["y"], -x)


def test_an_unknown_attribute_in_a_branch_is_refused_at_once():
    nodes = [branches("a", [node("Relu", "x", "m", leak=1)], [node("Neg", "x", "n")])]
    with pytest.raises(sartor.Error, match='attributes that are supported, got "leak"'):
        load(make_model(nodes, {"x": [2], "a": ([], "bool")}))


def test_a_loop_with_a_growing_value_and_scan_outputs():
    body = subgraph(
        [
            node("Gather", "x i", "row"),
            node("Unsqueeze", "row at0", "new"),
            node("Concat", "rows new", "more", axis=0),
            node("ReduceSum", "more", "total", keepdims=0),
            node("Less", "total limit", "on"),
            node("ReduceMax", "more at0", "top", keepdims=0),
        ],
        {"i": INT, "was_on": BOOL, "rows": FLOAT},
        {"on": BOOL, "more": FLOAT, "top": FLOAT},
        {"limit": np.float32(40)},
    )
    nodes = [node("Loop", "count go x", "y tops", body=body)]
    inputs = {"x": ["n", 3], "count": ([], "int64"), "go": ([], "bool")}
    check(
        make_model(nodes, inputs, ["y", "tops"], NUMBERS),
        *(
            {"x": abs(normal(n, 3)), "count": count, "go": True}
            for n, count in [(2, 1), (9, 9), (4, 4)]
        ),
    )
    program = sartor.compile(load(make_model(nodes, inputs, ["y", "tops"], NUMBERS)))
    assert program.run({"x": normal(2, 3), "count": 5, "go": False})["tops"].shape == (0, 3)


SUM_BODY = subgraph(
    [
        node("Add", "total a", "partial"),
        node("Mul", "partial b", "next"),
        node("Neg", "next", "out"),
    ],
    {"total": FLOAT, "a": FLOAT, "b": FLOAT},
    {"next": FLOAT, "out": FLOAT},
)


def test_scan_along_any_axis_in_either_direction():
    options = {"scan_input_axes": [1, 0], "scan_input_directions": [1, 0]}
    options |= {"scan_output_axes": [-1], "scan_output_directions": [1]}
    nodes = [node("Scan", "start p q", "y z", body=SUM_BODY, num_scan_inputs=2, **options)]
    model = make_model(nodes, {"start": ["w"], "p": ["w", "n"], "q": ["n", "w"]}, ["y", "z"])
    check(model, *({"start": normal(3), "p": normal(3, n), "q": normal(n, 3)} for n in [1, 5]))


@pytest.mark.parametrize("length", [0, "n"])
def test_a_scan_of_no_steps(length):
    nodes = [node("Scan", "start p p", "y z", body=SUM_BODY, num_scan_inputs=2)]
    program = sartor.compile(load(make_model(nodes, {"start": [3], "p": [length, 3]}, ["y", "z"])))
    start = normal(3)
    np.testing.assert_equal(
        program.run({"start": start, "p": normal(0, 3)}), {"y": start, "z": normal(0, 3)}
    )


def test_scan_in_batches_of_several_lengths():
    scan = helper.make_node(
        "Scan",
        ["lengths", "start", "p", "q"],
        ["y", "z"],
        body=SUM_BODY,
        num_scan_inputs=2,
        directions=[0, 1],
    )
    inputs = {"lengths": ([2], "int64"), "start": [2, 3], "p": [2, 4, 3], "q": [2, 4, 3]}
    arrays = {name: normal(*shape) for name, shape in list(inputs.items())[1:]}
    check(make_model([scan], inputs, ["y", "z"], opset=8), arrays | {"lengths": np.array([4, 2])})


@pytest.mark.parametrize("shape", [[7, 2], ["n", 2]])
@pytest.mark.parametrize("split", ["x", "x two", "x size"])
def test_sequences(shape, split):
    nodes = [
        node("SplitToSequence", split, "parts"),
        node("SequenceAt", "parts i", "picked"),
        node("SequenceErase", "parts zero", "fewer"),
        node("SequenceInsert", "fewer picked one", "mixed"),
        node("ConcatFromSequence", "mixed", "y", axis=0),
        node("SequenceLength", "mixed", "length"),
    ]
    inputs = {"x": shape, "i": ([], "int64"), "size": ([], "int64")}
    model = make_model(nodes, inputs, ["y", "length", "mixed"], NUMBERS)
    check(model, *({"x": normal(7, 2), "i": i, "size": 3 + i} for i in [0, -1, 1]))


def test_shapes_that_a_run_gives():
    nodes = [
        node("Reshape", "x shape", "a"),
        node("Slice", "a starts ends at1", "b"),
        node("Pad", "b pads", "c"),
        node("Expand", "c target", "d"),
        node("Tile", "d repeats", "y"),
    ]
    lists = {"shape": 3, "starts": 1, "ends": 1, "pads": 6, "target": 4, "repeats": 4}
    model = make_model(
        nodes, {"x": ["n", 4, 6]} | {n: ([k], "int64") for n, k in lists.items()}, weights=NUMBERS
    )
    runs = [
        ([0, -1, 3], [1], [2**63 - 1], [0, 1, 2, 0, -1, 0], [2, 1, 1, 1], [1, 1, 2, 1]),
        ([-1, 0, 1], [-3], [-1], [1, 0, 0, 0, 0, 0], [1, 1, 1, 5], [1, 1, 1, 1]),
        ([1, 2, 24], [-(2**63)], [1], [0] * 6, [1, 3, 4, 1], [2, 0, 1, 1]),
    ]
    check(
        model,
        *({"x": normal(2, 4, 6)} | dict(zip(lists, map(np.array, r), strict=True)) for r in runs),
    )


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ([5, -1], r"elements \(10\) must equal"),
        ([-1, -1], r"are -1 \(2\)"),
        ([-2, 6], "got -2"),
        ([2**62, 2**62], "64 bits"),
    ],
)
def test_a_bad_shape_fails_the_run(shape, message):
    model = make_model([node("Reshape", "x shape")], {"x": [3, 4], "shape": ([2], "int64")})
    program = sartor.compile(load(model))
    with pytest.raises(sartor.Error, match=message):
        program.run({"x": normal(3, 4), "shape": shape})
    assert program.run({"x": normal(3, 4), "shape": [-1, 2]})["y"].shape == (6, 2)


def test_unranked_inputs_and_squeezing_without_axes():
    model = make_model([node("Squeeze", "x", "s"), node("Transpose", "s")], {"x": None})
    check(model, *({"x": normal(*shape)} for shape in [(), (1, 3), (2, 3), (2, 1, 4), (2, 3)]))


def test_initializers_that_are_inputs():
    nodes = [node("Reshape", "w shape", "r"), node("ReduceSum", "r axes", "s"), node("Mul", "s x")]
    weights = {"w": normal(2, 40), "shape": [8, 10], "axes": [0]}
    inputs = {"x": [1], "w": ["n", 40], "shape": ([2], "int64"), "axes": ([1], "int64")}
    model = make_model(nodes, inputs, weights=weights)
    assert list(load(model).inputs) == ["x"]
    overrides = [{}, {"axes": np.array([1])}, {"w": normal(3, 40), "shape": np.array([-1, 5])}, {}]
    check(model, *({"x": normal(1)} | given for given in overrides))
    model.ir_version = 3
    assert load(model).default_inputs == {}


def with_functions(nodes, *functions):
    model = make_model(nodes, {"x": ["n", 3]})
    model.opset_import.append(helper.make_opsetid("local", 1))
    model.functions.extend(functions)
    return model


def function(name, inputs, nodes, opset=20, **options):
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs.split(), ["y"], nodes, imports, **options)


def referring(proto, **references):
    for name, source in references.items():
        proto.attribute.append(
            helper.make_attribute_ref(name, onnx.AttributeProto.FLOAT, ref_attr_name=source)
        )
    return proto


def test_functions_with_attributes_defaults_and_omitted_inputs():
    leaky = function(
        "Leaky",
        "x low",
        [referring(node("LeakyRelu", "x", "a"), alpha="slope"), node("Clip", "a low")],
        attribute_protos=[helper.make_attribute("slope", 0.5)],
    )
    twice = function(
        "Twice",
        "x",
        [
            referring(node("Leaky", "x", "a", domain="local"), slope="first"),
            node("Leaky", "a", domain="local"),
        ],
        attributes=["first"],
    )
    nodes = [node("Twice", "x", "a", domain="local", first=3.0), node("Twice", "a", domain="local")]
    x = normal(5, 3)
    y = sartor.compile(load(with_functions(nodes, leaky, twice))).run({"x": x})["y"]
    assert_close(y, np.where(x < 0, x * 3 * 0.5**3, x))


def test_functions_that_never_end_are_refused():
    call = [node("f0", "x", domain="local")]
    with pytest.raises(sartor.Error, match="a function that calls itself"):
        load(with_functions(call, function("f0", "x", call)))
    doubling = [
        function(
            f"f{i}",
            "x",
            [node(f"f{i + 1}", "x", "a", domain="local"), node(f"f{i + 1}", "a", domain="local")],
        )
        for i in range(50)
    ]
    with pytest.raises(sartor.Error, match="may have 1000000 nodes"):
        load(with_functions(call, *doubling, function("f50", "x", [node("Relu", "x")])))


def test_sparse_initializers():
    model = make_model([node("Add", "x w")], {"x": [2, 3]})
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    for indices in [[1, 5], [[0, 1], [1, 2]]]:
        del model.graph.sparse_initializer[:]
        sparse = helper.make_sparse_tensor(
            values, numpy_helper.from_array(np.array(indices)), [2, 3]
        )
        model.graph.sparse_initializer.append(sparse)
        check(model, {"x": normal(2, 3)})
    model.graph.sparse_initializer[0].dims[1] = 2
    with pytest.raises(sartor.Error, match='"w": index 2 is out of range for an axis of size 2'):
        load(model)


@pytest.mark.parametrize(
    ("op", "domain", "reason"),
    [
        ("StringConcat", "", "one for text"),
        ("ImageDecoder", "", "image decoding"),
        ("DictVectorizer", "ai.onnx.ml", "one for maps"),
        ("Adam", "ai.onnx.preview.training", "a training domain"),
    ],
)
def test_what_is_out_of_scope_is_refused_by_name(op, domain, reason):
    with pytest.raises(sartor.Error, match=f"{op}.*{reason}, which is out of scope"):
        load(make_model([node(op, "x", domain=domain)], {"x": [1]}))


def test_a_result_larger_than_memory_fails_the_run():
    model = make_model([node("ConstantOfShape", "shape")], {"shape": ([2], "int64")})
    program = sartor.compile(load(model))
    with pytest.raises(sartor.Error, match="cannot allocate 4000000000000 bytes"):
        program.run({"shape": [10**6, 10**6]})
    assert program.run({"shape": [2, 1]})["y"].tolist() == [[0], [0]]
