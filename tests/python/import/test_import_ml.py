"""The ai.onnx.ml domain, against ONNX Runtime."""

import itertools
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from single_nodes import run_reference, run_sartor
from support import assert_close, make_model, node, normal, run_onnxruntime

import sartor

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
MODES = [f"BRANCH_{test}" for test in ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]]
X = np.random.default_rng(0).standard_normal((37, 5)).astype(np.float32)
# Few distinct values, so that features meet thresholds exactly.
LEVELS = np.array([-np.inf, -1, -0.5, 0, 0.5, 1, 2, np.inf], np.float32)
COARSE = np.random.default_rng(1).choice([*LEVELS, np.nan], (67, 5)).astype(np.float32)


def ml(op, inputs="x", outputs="y", **attributes):
    return node(op, inputs, outputs, domain="ai.onnx.ml", **attributes)


def ml_model(nodes, x, outputs=None, version=3, weights=None):
    shape = ["rows", *x.shape[1:]] if x.ndim > 1 else x.shape
    model = make_model(nodes, {"x": (shape, x.dtype)}, outputs or nodes[-1].output, weights)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", version))
    return model


def check(op, x, version=3, engine=run_onnxruntime, **attributes):
    # ONNX Runtime's probit cancels near one half, where its error reaches 1e-3.
    tolerance = 4e-3 if attributes.get("post_transform") == "PROBIT" else 1e-5
    outputs = "label scores" if op.endswith("Classifier") else "y"
    model = ml_model([ml(op, "x", outputs, **attributes)], x, version=version)
    for actual, expected in zip(run_sartor(model, {"x": x}), engine(model, {"x": x}), strict=True):
        assert_close(actual, expected, tolerance, cancels=True)


def reals(count, low=-1.0, high=1.0):
    return np.random.default_rng(count).uniform(low, high, count).tolist()


def tensor(values, dtype=None):
    return numpy_helper.from_array(np.asarray(values, dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_features_of_each_type(dtype):
    x = (X * 3).astype(dtype)
    x[0] = 0
    check("Scaler", x, offset=reals(5), scale=reals(5, 1, 2))
    check("Scaler", x[0], offset=[0.5], scale=[3.0])
    for norm in ["MAX", "L1", "L2"]:
        check("Normalizer", x, norm=norm)
    check("FeatureVectorizer", x, inputdimensions=[7])


def test_scaler_repeats_its_lists_over_further_axes():
    check("Scaler", normal(2, 3, 4), offset=reals(3), scale=reals(3, 1, 2))


def test_binarizer_and_imputer():
    check("Binarizer", X, threshold=float(X[1, 1]))
    check("Imputer", COARSE, imputed_value_floats=reals(5), replaced_value_float=np.nan)
    check("Imputer", COARSE, imputed_value_floats=[9.0], replaced_value_float=0.5)
    check("Imputer", X.astype(np.int64), imputed_value_int64s=[2**40 + 1], replaced_value_int64=0)


def test_selecting_and_joining_features():
    nodes = [
        ml("ArrayFeatureExtractor", "x columns", "picked"),
        ml("FeatureVectorizer", "picked x", inputdimensions=[4, 2]),
    ]
    for x in [X, X[0]]:
        model = ml_model(nodes, x, ["picked", "y"], weights={"columns": [[4, 0, 4]]})
        for pair in zip(run_sartor(model, {"x": x}), run_onnxruntime(model, {"x": x}), strict=True):
            assert_close(*pair)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_one_hot_encoder(dtype):
    check("OneHotEncoder", (X * 2).astype(dtype), cats_int64s=[3, -1, 0, 1, 7])


def test_an_unknown_category_fails_the_run_without_zeros():
    model = ml_model([ml("OneHotEncoder", cats_int64s=[4, 2], zeros=0)], np.zeros(2, np.int64))
    assert run_sartor(model, {"x": np.array([2, 4])})[0].tolist() == [[0, 1], [1, 0]]
    with pytest.raises(sartor.Error, match=r"no category \(1\)"):
        run_sartor(model, {"x": np.array([2, 3])})


@pytest.mark.parametrize("version", [2, 4])
def test_label_encoder(version):
    keys = np.random.default_rng(0).permutation(np.arange(-300, 300, 3)).tolist()
    x = np.arange(-305, 305)
    check("LabelEncoder", x, version, keys_int64s=keys, values_floats=reals(200), default_float=7.0)
    floats = [1.0, np.nan, -np.inf, 1.0, 0.5]
    check("LabelEncoder", COARSE, version, keys_floats=floats, values_int64s=[5, 6, 7, 8, 9])


@pytest.mark.parametrize(
    "keys", [[5, -2, 5, 9], [7, 10**12, -(10**15)], [-(2**63), 1 - 2**63], [2**63 - 2, 2**63 - 1]]
)
def test_label_encoder_with_keys_near_and_far(keys):
    x = np.array([*keys, -(2**63), 2**63 - 1, 2**63 - 3, *range(-4, 12)])
    check("LabelEncoder", x, 4, keys_int64s=keys, values_int64s=range(len(keys)), default_int64=77)


def test_label_encoder_with_tensors():
    lists = {"keys_tensor": tensor([1, 2.0]), "values_tensor": tensor([0.1, 0.2])}
    check("LabelEncoder", COARSE.astype(np.float64), 4, default_tensor=tensor([3.0]), **lists)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("columns", [1, 3])
def test_linear_models(transform, columns):
    common = {
        "coefficients": reals(5 * columns, -0.04, 0.04),
        "intercepts": reals(columns, 0.4, 0.6),
        "post_transform": transform,
    }
    check("LinearRegressor", X, targets=columns, **common)
    if columns == 1:
        common["intercepts"] = [0.0]
        if transform == "PROBIT":
            return  # ONNX Runtime leaves half of these scores unset.
    labels = [7, 3, 5][: max(columns, 2)]
    check("LinearClassifier", X, classlabels_ints=labels, **common)


def kernel(name):
    return {"kernel_type": name, "kernel_params": [0.3, 0.5, 3.0]}


@pytest.mark.parametrize("name", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_svm_kernels(name):
    machine = {"support_vectors": reals(45), "coefficients": reals(9), "rho": [0.1]}
    check("SVMRegressor", X, n_supports=9, **machine, **kernel(name))


def test_rbf_kernel_far_from_zero():
    machine = {"support_vectors": reals(45, 999, 1001), "coefficients": reals(9), "rho": [0.1]}
    check("SVMRegressor", X + 1000, n_supports=9, **machine, **kernel("RBF"))


def test_linear_svms():
    check("SVMRegressor", X, coefficients=reals(5), rho=[0.1], one_class=1, **kernel("RBF"))
    for classes, low in [(2, -1), (2, 0), (3, -1)]:
        machine = {"coefficients": reals(5 * classes, low), "rho": [0.1], **kernel("LINEAR")}
        check("SVMClassifier", X, classlabels_ints=[7, 3, 5][:classes], **machine)


@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize("form", ["NONE", "SOFTMAX", "probabilities"])
def test_svm_classifier(classes, form):
    counts, pairs = [2, 4, 1, 3, 2][:classes], classes * (classes - 1) // 2
    platt = {"prob_a": reals(pairs, -4, -2), "prob_b": reals(pairs)}
    check(
        "SVMClassifier",
        X,
        classlabels_ints=[7, 3, 5, 1, 0][:classes],
        vectors_per_class=counts,
        support_vectors=reals(5 * sum(counts)),
        coefficients=reals((classes - 1) * sum(counts)),
        rho=reals(pairs, -0.1, 0.1),
        **kernel("RBF"),
        **(platt if form == "probabilities" else {"post_transform": form}),
    )


def forest(prefix, targets_of, trees=6, depth=4, modes=MODES, low=-1.0, nan=True):
    """Random trees of uneven depth. `targets_of(tree, rng)` gives the targets of each leaf."""
    rng = np.random.default_rng(trees + depth)
    nodes, leaves = [], []

    def grow(tree, ids, levels, is_spine):
        own, place = next(ids), len(nodes)
        nodes.append((tree, own, 0, 0.0, "LEAF", 0, 0, 0))
        if levels == 0 or (not is_spine and rng.random() < 0.55):
            leaves.extend(
                (tree, own, t, rng.uniform(low, 1) / trees) for t in targets_of(tree, rng)
            )
            return own
        when_true = grow(tree, ids, levels - 1, is_spine)
        when_false = grow(tree, ids, levels - 1, False)
        test = rng.integers(5), float(rng.choice(LEVELS)), str(rng.choice(modes))
        nodes[place] = (tree, own, *test, when_true, when_false, int(nan and rng.integers(2)))
        return own

    for tree in range(trees):
        grow(tree, itertools.count(), depth, True)
    names = "treeids nodeids featureids values modes truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in [*names.split(), "missing_value_tracks_true"]]
    names += [f"{prefix}_{name}" for name in ["treeids", "nodeids", "ids", "weights"]]
    columns = [*zip(*nodes, strict=True), *zip(*leaves, strict=True)]
    return dict(zip(names, map(list, columns), strict=True))


LAYOUTS = {
    "every target": lambda tree, rng: range(3),
    "one for each tree": lambda tree, rng: [tree % 3],
    "uneven groups": lambda tree, rng: [min(tree, 2)],
    "one for each leaf": lambda tree, rng: [rng.integers(3)],
}


@pytest.mark.parametrize("modes", [MODES, *([mode] for mode in MODES)])
@pytest.mark.parametrize("nan", [False, True])
def test_tree_tests_and_missing_values(modes, nan):
    trees = forest("target", lambda *_: [0], modes=modes, nan=nan)
    check("TreeEnsembleRegressor", COARSE, n_targets=1, base_values=[0.25], **trees)


def test_deep_trees_loop_until_each_row_is_at_a_leaf():
    trees = forest("target", lambda *_: [0], depth=30, modes=["BRANCH_NEQ"])
    check("TreeEnsembleRegressor", np.concatenate([COARSE, X]), n_targets=1, **trees)


@pytest.mark.parametrize("function", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_tree_aggregates(function, layout):
    trees = forest("target", LAYOUTS[layout])
    check("TreeEnsembleRegressor", COARSE, n_targets=3, aggregate_function=function, **trees)


def test_float64_thresholds_keep_their_precision():
    trees = forest("target", lambda *_: [0], modes=["BRANCH_LEQ"])
    trees["nodes_values_as_tensor"] = tensor(np.array(trees.pop("nodes_values")) - 1e-12)
    check("TreeEnsembleRegressor", COARSE.astype(np.float64), n_targets=1, **trees)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("layout", ["every target", "one for each leaf"])
def test_tree_classifier(transform, layout):
    trees = forest("class", LAYOUTS[layout], trees=3, low=0 if transform == "PROBIT" else -3)
    trees |= {"post_transform": transform, "classlabels_int64s": [7, 3, 5]}
    check("TreeEnsembleClassifier", COARSE, **trees)
    check("TreeEnsembleClassifier", X.astype(np.int64), base_values=[0.1] * 3, **trees)


@pytest.mark.parametrize(
    ("column", "low", "options"),
    [
        (0, 0, {}),
        (0, -1, {"base_values": [0.05]}),
        (0, -1, {"base_values": [0.05], "post_transform": "LOGISTIC"}),
        (1, 0, {}),
        (1, -1, {"post_transform": "LOGISTIC"}),
    ],
)
def test_binary_tree_classifier(column, low, options):
    trees = forest("class", lambda *_: [column], low=low)
    check("TreeEnsembleClassifier", COARSE, classlabels_int64s=[7, 3], **trees, **options)


def test_two_weighted_classes_give_the_label_of_the_better():
    # ONNX Runtime gives 1 wherever the second score is positive, whatever the labels are.
    trees = forest("class", lambda *_: [0, 1], low=0)
    nodes = [ml("TreeEnsembleClassifier", "x", "label y", classlabels_int64s=[7, 3], **trees)]
    model = ml_model(nodes, COARSE)
    label, scores = run_sartor(model, {"x": COARSE})
    assert_close(scores, run_onnxruntime(model, {"x": COARSE})[1], cancels=True)
    assert_close(label, np.array([7, 3])[scores.argmax(1)])


def opset5_trees(dtype):
    return {
        "n_targets": 2,
        "tree_roots": [0, 3],
        "nodes_modes": tensor([0, 6, 3, 6], np.uint8),
        "nodes_featureids": [0, 1, 2, 3],
        "nodes_splits": tensor([0, 0, 0.5, 0], dtype),
        "nodes_truenodeids": [1, 0, 2, 4],
        "nodes_trueleafs": [0, 1, 1, 1],
        "nodes_falsenodeids": [2, 1, 3, 5],
        "nodes_falseleafs": [0, 1, 1, 1],
        "membership_values": tensor([-1, 3, 2, np.nan, 1, np.nan], dtype),
        "leaf_targetids": [0, 1, 0, 1, 1, 0],
        "leaf_weights": tensor(reals(6), dtype),
    }


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("function", "transform"), [(0, 0), (1, 3), (2, 0), (3, 0)])
def test_tree_ensemble(dtype, function, transform):
    options = {"aggregate_function": function, "post_transform": transform}
    check("TreeEnsemble", COARSE.astype(dtype), 5, **opset5_trees(dtype), **options)


def test_tree_ensemble_numbers_its_transforms_as_specified():
    # ONNX Runtime swaps these two, and ONNX's reference applies none.
    def scores(transform):
        nodes = [ml("TreeEnsemble", post_transform=transform, **opset5_trees("float32"))]
        return run_sartor(ml_model(nodes, X, version=5), {"x": X})[0]

    powers = np.exp(scores(0))
    assert_close(scores(1), powers / powers.sum(1, keepdims=True))
    assert_close(scores(2), powers / (1 + powers))


def test_sets_with_missing_values():
    trees = opset5_trees("float32") | {"nodes_missing_value_tracks_true": [1, 1, 0, 1]}
    check("TreeEnsemble", COARSE, 5, engine=run_reference, **trees)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_trueleafs": [0, 0, 1, 1]}, "expected trees, got a cycle through node 0"),
        ({"nodes_truenodeids": [1, 0, 2, 9]}, "expected one of 6 leaves, got 9"),
        ({"tree_roots": [-1]}, "nodes, got number -1"),
        ({"leaf_targetids": [0, 1, 0, 1, 2, 0]}, "expected one of 2 targets, got number 2"),
        ({"nodes_featureids": [0, 1, 2, 5]}, "the trees need 6 features, got 5"),
        ({"nodes_featureids": [0]}, "nodes_featureids must have 4 entries, got 1"),
    ],
)
def test_bad_trees(change, message):
    model = ml_model([ml("TreeEnsemble", **opset5_trees("float32") | change)], X, version=5)
    with pytest.raises(sartor.Error, match=re.escape(message)):
        run_sartor(model, {"x": X})


CLASSES = ["dog", "cat", "eel"]
LINEAR = {"coefficients": reals(15), "intercepts": reals(3), "classlabels_strings": CLASSES}


def named_results(model, x):
    """The outputs, with each position replaced by its label, and each row of scores by a map."""
    program = sartor.compile(sartor.load(model.SerializeToString()))
    for name, array in program.run({"x": x}).items():
        labels = np.array(program.details(name).labels)
        if array.dtype.kind == "f":
            yield [dict(zip(labels, row, strict=True)) for row in array]
        else:
            yield (labels[array] if labels.size else array).tolist()


@pytest.mark.parametrize("has_rank", [True, False])
def test_string_classes_and_zip_map_become_labels(has_rank):
    nodes = [
        ml("LinearClassifier", "x", "class scores", **LINEAR),
        node("Identity", "class", "label"),
        ml("ZipMap", "scores", classlabels_strings=CLASSES),
    ]
    model = ml_model(nodes, X, ["label", "y"])
    if not has_rank:
        model.graph.input[0].type.tensor_type.ClearField("shape")
    label, maps = run_onnxruntime(model, {"x": X})
    assert list(named_results(model, X)) == [
        label.tolist(),
        [pytest.approx(row, abs=1e-5) for row in maps],
    ]


def test_strings_that_other_ops_pick_become_labels():
    nodes = [
        node("ArgMax", "x", "best", axis=1),
        ml("ArrayFeatureExtractor", "names best", "picked"),
        node("Reshape", "picked flat", "row"),
        node("Cast", "row", "label", to=TensorProto.STRING),
        ml("LabelEncoder", "label", "code", keys_strings=["b", "z"], values_int64s=[4, 5]),
        ml("LabelEncoder", "best", "word", keys_int64s=[0, 2], values_strings=["no", "yes"]),
        ml("CategoryMapper", "best", "kind", cats_int64s=[1, 3], cats_strings=["p", "q"]),
        ml("CategoryMapper", "kind", "back", cats_int64s=[8], cats_strings=["q"], default_int64=2),
    ]
    weights = {"names": np.array(list("abcbe"), object), "flat": [-1]}
    model = ml_model(nodes, X, ["label", "code", "word", "kind", "back"], weights=weights)
    assert list(named_results(model, X)) == [y.tolist() for y in run_onnxruntime(model, {"x": X})]


@pytest.mark.parametrize(
    "user",
    [
        node("Cast", "label", to=TensorProto.INT64),
        node("Equal", "label label"),
        node("Gather", "x label"),
        node(
            "If",
            "flag",
            **dict.fromkeys(
                ["then_branch", "else_branch"],
                helper.make_graph(
                    [node("Identity", "label", "z")], "g", [], [onnx.ValueInfoProto(name="z")]
                ),
            ),
        ),
    ],
)
def test_positions_never_pass_for_numbers(user):
    nodes = [ml("LinearClassifier", "x", "label scores", **LINEAR), user]
    with pytest.raises(sartor.Error, match='expected numbers, got strings in "label"'):
        sartor.load(ml_model(nodes, X, weights={"flag": True}).SerializeToString())
