import numpy as np
from mil_programs import case, ints
from scipy import special
from single_nodes import Given, floats
from support import normal

X = normal(4, 3, 2, 5) * 3
UNIT = np.tanh(X) * 0.9
POSITIVE = np.abs(X) + 0.1
STEPS = floats(-2.5, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2.5, 2.7)
BY_CHANNEL = floats(0.5, -2, 3)
SPREAD = BY_CHANNEL.reshape(3, 1, 1)
DIVIDENDS, DIVISORS = ints(7, -7, 7, -7, 6), ints(2, 2, -2, -2, 3)
FLAGS = np.array([True, True, False, False]), np.array([True, False, True, False])

UNARY = {
    "abs": (np.abs, X),
    "acos": (np.arccos, UNIT),
    "asin": (np.arcsin, UNIT),
    "atan": (np.arctan, X),
    "atanh": (np.arctanh, UNIT),
    "ceil": (np.ceil, STEPS),
    "cos": (np.cos, X),
    "cosh": (np.cosh, X),
    "erf": (special.erf, X),
    "exp": (np.exp, X),
    "exp2": (np.exp2, X),
    "floor": (np.floor, STEPS),
    "gelu": (lambda x: x * special.ndtr(x), X),
    "inverse": (lambda x: 1 / (x + 1e-4), POSITIVE),
    "log": (np.log, POSITIVE),
    "logical_not": (np.logical_not, FLAGS[0]),
    "relu": (lambda x: np.maximum(x, 0), X),
    "relu6": (lambda x: np.clip(x, 0, 6), X * 2),
    "round": (np.rint, STEPS),
    "rsqrt": (lambda x: (x + 1e-12) ** -0.5, floats(0, 1e-12, 1e-11)),
    "sigmoid": (special.expit, X),
    "sign": (np.sign, STEPS),
    "silu": (lambda x: x * special.expit(x), X),
    "sin": (np.sin, X),
    "sinh": (np.sinh, X),
    "softplus": (lambda x: np.logaddexp(x, 0), X),
    "softsign": (lambda x: x / (1 + np.abs(x)), X),
    "sqrt": (np.sqrt, POSITIVE),
    "square": (np.square, X),
    "tan": (np.tan, UNIT),
    "tanh": (np.tanh, X),
}
BINARY = {
    "add": np.add,
    "equal": np.equal,
    "floor_div": np.floor_divide,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "mod": np.mod,
    "mul": np.multiply,
    "not_equal": np.not_equal,
    "real_div": np.divide,
    "sub": np.subtract,
}
LOGICAL = ["logical_and", "logical_or", "logical_xor"]


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


CASES = [
    *(case(op, *entry) for op, entry in UNARY.items()),
    *(case(op, f, STEPS[:, None], y=Given(floats(-1.5, 1, 2))) for op, f in BINARY.items()),
    *(case(op, getattr(np, op), FLAGS[0], y=Given(FLAGS[1]), flexible=()) for op in LOGICAL),
    case("floor_div", np.floor_divide, DIVIDENDS, y=Given(DIVISORS), flexible=()),
    case("mod", np.mod, DIVIDENDS, y=Given(DIVISORS), flexible=()),
    case("pow", np.power, POSITIVE, y=Given(floats(-1, 0, 0.5, 2, 1.3))),
    case("cast", lambda x: x.astype(np.int32), STEPS, dtype="int32"),
    case("cast", lambda x: x != 0, STEPS, dtype="bool"),
    case(
        "clamped_relu", lambda x: np.minimum(np.where(x < 0, x / 4, x), 2), X, alpha=0.25, beta=2.0
    ),
    case("clip", lambda x: np.clip(x, -1, 2), X, alpha=-1.0, beta=2.0),
    case("elu", lambda x: np.where(x > 0, x, 2 * np.expm1(x)), X, alpha=2.0),
    case("gelu", tanh_gelu, X, mode="TANH_APPROXIMATION"),
    case("gelu", lambda x: x * special.expit(1.702 * x), X, mode="SIGMOID_APPROXIMATION"),
    case("leaky_relu", lambda x: np.where(x > 0, x, 3 * x), X, alpha=3.0),
    case("linear_activation", lambda x: 2 * x - 3, X, alpha=2.0, beta=-3.0),
    case("log", lambda x: np.log(x + 0.5), POSITIVE, epsilon=0.5),
    case("prelu", lambda x: np.where(x > 0, x, SPREAD * x), X, alpha=BY_CHANNEL),
    case("scaled_tanh", lambda x: 2 * np.tanh(x / 4), X, alpha=2.0, beta=0.25),
    case("select", np.where, cond=Given(X[:, :1] > 0), a=Given(X), b=Given(floats(7))),
    case("sigmoid_hard", lambda x: np.clip(x / 4 + 0.75, 0, 1), X, alpha=0.25, beta=0.75),
    case(
        "softplus_parametric",
        lambda x: SPREAD * np.logaddexp(0, (SPREAD + 1) * x),
        X,
        alpha=BY_CHANNEL,
        beta=BY_CHANNEL + 1,
    ),
    case("threshold", lambda x: np.maximum(x, 0.5), STEPS, alpha=0.5),
    case("thresholded_relu", lambda x: np.where(x >= 1, x, 0), STEPS, alpha=1.0),
]
