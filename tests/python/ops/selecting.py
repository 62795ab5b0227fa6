import numpy as np
from harness import Case, Refusal, on_both
from support import SPECIAL, make_model, node, normal, run_onnxruntime

import sartor as s


def suppression_case(centered, most=None, lowest=None):
    def expected(boxes, scores):
        limits = {"most": np.array([most or 99]), "overlap": np.float32([0.3])}
        limits |= {} if lowest is None else {"lowest": np.float32([lowest])}
        model = make_model(
            [node("NonMaxSuppression", f"b s {' '.join(limits)}", center_point_box=centered)],
            {"b": list(boxes.shape), "s": list(scores.shape)},
            weights=limits,
        )
        return run_onnxruntime(model, {"b": np.float32(boxes), "s": np.float32(scores)})

    return Case(
        f"non_max_suppression {centered} {most} {lowest}",
        lambda b, x: s.non_max_suppression(b, x, 0.3, most, lowest, bool(centered)),
        expected,
        [np.abs(normal(2, 30, 4)), np.round(normal(2, 3, 30) * 2)],
    )


CASES = [
    *(
        on_both(f"nonzero {x.dtype} {x.shape}", lambda m, x: m.nonzero(x), [x])
        for x in [SPECIAL, normal(3, 4, 19) > 0, np.zeros((2, 3), np.int8), normal(2, 0)]
    ),
    *(
        on_both(
            f"compress {axis}",
            lambda m, c, x, axis=axis: m.compress(c, x, axis) + 1,
            [np.array([True, False, True, True]), normal(4, 19)],
        )
        for axis in [None, 0, -1]
    ),
    suppression_case(0),
    suppression_case(0, 2),
    suppression_case(1, 20, 1.0),
    suppression_case(1, 20, 99.0),
]


def suppress(boxes, scores, limit=0.5):
    return s.non_max_suppression(boxes, scores, limit)


REFUSALS = [
    Refusal(s.nonzero, [[]], "x must have rank 1 or more, got float32[]"),
    Refusal(s.compress, [([2, 2], "bool"), [4]], "the condition must have rank 1, got bool[2, 2]"),
    Refusal(lambda *a: s.compress(*a, 2), [([2], "bool"), [4]], "from -1 to 0, got 2"),
    Refusal(suppress, [[5, 4], [1, 1, 5]], "boxes and scores must have rank 3"),
    Refusal(suppress, [[1, 5, 3], [1, 1, 5]], "a box's numbers (3) must be 4"),
    Refusal(suppress, [[1, 5, 4], [2, 1, 5]], "the scores' batch (2) must equal the boxes' (1)"),
    Refusal(suppress, [[1, 5, 4], [1, 1, 6]], "a class's scores (6) must equal the boxes (5)"),
    Refusal(suppress, [[1, 5, 4], [1, 1, 5], [2]], "the limits must be scalars, got float32[2]"),
]
