"""The ops of ai.onnx.ml, as converters write them for scikit-learn and gradient boosting."""

from dataclasses import replace
from typing import Any

import numpy as np

import sartor
from sweep.operands import N, Size, data, indices, ints
from sweep.problems import Arrays, Case, Problem, Runner, node

FEATURES = 32
ROWS = data(200 * N, FEATURES)


def numbers(count: int) -> list[float]:
    return list(np.random.default_rng(count).uniform(-1, 1, count).tolist())


def forest(rows: Size, trees: int, depth: int) -> Case:
    """Complete trees, whose node i has the children 2i + 1 and 2i + 2."""

    def build(n: int) -> Problem:
        size = 2 ** (depth + 1) - 1
        tree, place = np.divmod(np.arange(trees * size), size)
        is_leaf = place >= size // 2
        columns: dict[str, Any] = {
            "nodes_treeids": tree,
            "nodes_nodeids": place,
            "nodes_featureids": np.random.default_rng(0).integers(0, FEATURES, len(tree)),
            "nodes_values": np.array(numbers(len(tree))),
            "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
            "nodes_truenodeids": np.where(is_leaf, 0, 2 * place + 1),
            "nodes_falsenodeids": np.where(is_leaf, 0, 2 * place + 2),
            "target_treeids": tree[is_leaf],
            "target_nodeids": place[is_leaf],
            "target_ids": 0 * place[is_leaf],
            "target_weights": np.array(numbers(int(is_leaf.sum()))),
        }
        lists = {name: column.tolist() for name, column in columns.items()}
        op = "ai.onnx.ml.TreeEnsembleRegressor"
        return node(op, data(rows, FEATURES), n_targets=1, **lists)(n)

    return build


def named_classes(n: int) -> Problem:
    """A classifier that gives strings, which Sartor looks up in its output's labels."""

    def drive(program: sartor.Program, inputs: Arrays) -> Runner:
        labels = np.array(program.details("y0").labels, object)

        def run() -> list[Any]:
            positions, scores = program.run(inputs).values()
            return [labels[positions], scores]

        return run

    case = node(
        "ai.onnx.ml.LinearClassifier",
        ROWS,
        results=2,
        coefficients=numbers(10 * FEATURES),
        intercepts=numbers(10),
        classlabels_strings=[f"class {i}" for i in range(10)],
        post_transform="SOFTMAX",
    )
    return replace(case(n), drive=drive)


CASES: dict[str, Case] = {
    "trees, 10 rows": forest(N, 100, 6),
    "trees": forest(100 * N, 100, 6),
    "deep trees": forest(100 * N, 4, 13),
    "LinearRegressor": node(
        "ai.onnx.ml.LinearRegressor", ROWS, coefficients=numbers(FEATURES), intercepts=[1.0]
    ),
    "LinearClassifier with string labels": named_classes,
    "SVMRegressor": node(
        "ai.onnx.ml.SVMRegressor",
        data(20 * N, FEATURES),
        coefficients=numbers(500),
        support_vectors=numbers(500 * FEATURES),
        n_supports=500,
        kernel_type="RBF",
        kernel_params=[0.03, 0.0, 3.0],
        rho=[0.5],
    ),
    "Scaler": node("ai.onnx.ml.Scaler", ROWS, offset=numbers(FEATURES), scale=numbers(FEATURES)),
    "Normalizer": node("ai.onnx.ml.Normalizer", ROWS, norm="L2"),
    "OneHotEncoder": node("ai.onnx.ml.OneHotEncoder", indices(50, 500 * N), cats_int64s=range(50)),
    "LabelEncoder": node(
        "ai.onnx.ml.LabelEncoder",
        indices(7000, 2000 * N),
        keys_int64s=range(0, 7000, 7),
        values_floats=numbers(1000),
    ),
    "ArrayFeatureExtractor": node("ai.onnx.ml.ArrayFeatureExtractor", ROWS, ints(1, 4, 9, 16, 25)),
}
