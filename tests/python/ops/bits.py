import numpy as np
from harness import Refusal, like_numpy
from support import integers

import sartor as s

TYPES = ["int8", "uint16", "int32", "uint64"]
DISTANCES = np.array([0, 1, 7, 8, 31, 32, 63, 64, 100, -1])

CASES = [
    *(
        like_numpy(name, integers(dtype, 3, 19), integers(dtype, 19))
        for name in ["bitwise_and", "bitwise_or", "bitwise_xor"]
        for dtype in TYPES[::3]
    ),
    *(
        like_numpy("bitwise_count", np.append(integers(dtype, 19), DISTANCES.astype(dtype)))
        for dtype in [*TYPES, "int64"]
    ),
    *(like_numpy("bitwise_not", integers(dtype, 19)) for dtype in TYPES),
    *(
        like_numpy(name, integers(dtype, 7, 1), DISTANCES.astype(dtype))
        for name in ["left_shift", "right_shift"]
        for dtype in TYPES
    ),
]

REFUSALS = [Refusal(s.bitwise_and, [[2], [2]], "x1 must hold integers, got float32[2]")]
