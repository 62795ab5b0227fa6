"""Python's operators on tensors."""

from harness import Refusal, on_both
from support import integers, normal

CASES = [
    on_both(
        "floor_divide and remainder by operators",
        lambda m, x: [x // 7, x % -7, 9 // (x | 1), 9 % (x | 1)],
        [integers("int32", 19)],
    ),
    on_both(
        "bitwise_xor and the rest by operators",
        lambda m, x: [x ^ 5, 5 ^ x, 6 & ~x, x << 2, x >> 3, 1 << (x & 7), 99 >> (x & 7)],
        [integers("int16", 19)],
    ),
    on_both(
        "logical_xor and the rest by operators",
        lambda m, a, b: [a ^ b, True ^ a, ~a & b, a | b],
        [normal(19) > 0, normal(19) > 0],
    ),
    on_both("strided_slice by iteration", lambda m, x: list(x), [normal(3, 2)], fixed=(0,)),
]

REFUSALS = [
    Refusal(lambda x: x ^ x, [[2]], "x1 must hold integers, got float32[2]"),
    Refusal(list, [["n"]], "expected a first axis of fixed size, got Tensor(float32[n])"),
]
