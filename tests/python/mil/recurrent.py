import numpy as np
from mil_programs import case
from scipy.special import expit
from single_nodes import Given
from support import normal

STEPS, BATCH, INPUTS, HIDDEN = 5, 2, 3, 4
X = normal(STEPS, BATCH, INPUTS)
H, C = normal(BATCH, HIDDEN), normal(BATCH, HIDDEN)


def parameters(gates):
    rows = gates * HIDDEN
    return {
        "weight_ih": normal(rows, INPUTS) / 2,
        "weight_hh": normal(rows, HIDDEN) / 2,
        "bias": normal(rows),
    }


def unrolled(cell, x, *states):
    """Each step's hidden state, and the last states."""
    steps = []
    for step in x:
        states = cell(step, *states)
        steps.append(states[0])
    return [np.stack(steps), *states]


def rnn(direction, output_sequence, name, activation):
    p = parameters(1)

    def cell(x, h):
        return [activation(x @ p["weight_ih"].T + h @ p["weight_hh"].T + p["bias"])]

    def expected(x, h):
        steps, last = unrolled(cell, x[::-1] if direction == "reverse" else x, h)
        return steps if output_sequence else last[None], last

    options = {"direction": direction, "output_sequence": output_sequence, "activation": name}
    return case("rnn", expected, X, initial_h=Given(H), **p | options)


def gru(**options):
    p = parameters(3) | options

    def cell(x, h):
        x_r, x_c, x_z = np.split(x @ p["weight_ih"].T + p.get("input_bias", 0), 3, 1)
        (w_r, w_c, w_z), (b_r, b_c, b_z) = np.split(p["weight_hh"], 3), np.split(p["bias"], 3)
        r, z = expit(x_r + h @ w_r.T + b_r), expit(x_z + h @ w_z.T + b_z)
        memory = r * (h @ w_c.T + b_c) if p.get("reset_after") else (r * h) @ w_c.T + b_c
        return [(1 - z) * np.tanh(x_c + memory) + z * h]

    return case(
        "gru", lambda *x: unrolled(cell, *x), X, initial_h=Given(H), output_sequence=True, **p
    )


def lstm_cell(p, gate=expit):
    def cell(x, h, c):
        i, f, o, z = np.split(x @ p["weight_ih"].T + h @ p["weight_hh"].T + p["bias"], 4, 1)
        peep_i, peep_f, peep_o = np.split(p.get("peephole", np.zeros(3)), 3)
        c = gate(f + peep_f * c) * c + gate(i + peep_i * c) * np.tanh(z)
        c = np.clip(c, -p.get("clip", np.inf), p.get("clip", np.inf))
        return gate(o + peep_o * c) * np.tanh(c), c

    return cell


def lstm(gate=expit, **options):
    p = parameters(4) | options
    states = {"initial_h": Given(H), "initial_c": Given(C)}
    return case(
        "lstm", lambda *x: unrolled(lstm_cell(p, gate), *x), X, output_sequence=True, **states | p
    )


def bidirectional_lstm():
    forward, backward = parameters(4), parameters(4)

    def expected(x, h, c):
        first = unrolled(lstm_cell(forward), x, h[:, :HIDDEN], c[:, :HIDDEN])
        second = unrolled(lstm_cell(backward), x[::-1], h[:, HIDDEN:], c[:, HIDDEN:])
        second[0] = second[0][::-1]
        return [np.concatenate(both, -1) for both in zip(first, second, strict=True)]

    p = forward | {f"{name}_back": value for name, value in backward.items()}
    p |= {name: Given(normal(BATCH, 2 * HIDDEN)) for name in ["initial_h", "initial_c"]}
    return case("lstm", expected, X, direction="bidirectional", output_sequence=True, **p)


CASES = [
    rnn("forward", False, "tanh", np.tanh),
    rnn("reverse", True, "relu", lambda x: np.maximum(x, 0)),
    gru(),
    gru(reset_after=True, input_bias=normal(3 * HIDDEN), opset=18),
    lstm(),
    lstm(lambda x: np.clip(x / 5 + 0.5, 0, 1), recurrent_activation="hard_sigmoid"),
    lstm(peephole=normal(3 * HIDDEN)),
    lstm(peephole=normal(3 * HIDDEN), clip=0.5),
    bidirectional_lstm(),
]
