from functools import partial

import numpy as np
from harness import Case, Refusal
from scipy.special import expit
from support import normal

import sartor as s

STEPS, BATCH, INPUTS, UNITS = 4, 3, 5, 6


def rnn_step(x, h, w, r, b=0):
    return np.tanh(x @ w.T + h @ r.T + b)


def gru_step(x, h, w, r, b=0, recurrent_bias=0, reset_after=False):
    xz, xr, xn = np.split(x @ w.T + b, 3, -1)
    hz, hr, hn = np.split(h @ r.T + recurrent_bias, 3, -1)
    z, reset = expit(xz + hz), expit(xr + hr)
    if not reset_after:
        hn = np.split((reset * h) @ r.T + recurrent_bias, 3, -1)[2]
    return (1 - z) * np.tanh(xn + (reset * hn if reset_after else hn)) + z * h


def lstm_step(x, h, c, w, r, b, peepholes):
    i, o, f, g = np.split(x @ w.T + h @ r.T + b, 4, -1)
    pi, po, pf = np.split(peepholes, 3)
    c = expit(f + pf * c) * c + expit(i + pi * c) * np.tanh(g)
    return expit(o + po * c) * np.tanh(c), c


def unrolled(step, x, parameters, states, active, reverses):
    """Each sequence on its own, over only the steps that it takes."""
    y = np.zeros((len(x), len(reverses), BATCH, UNITS))
    last = np.array(states)
    for d, b in np.ndindex(len(reverses), BATCH):
        for t in np.flatnonzero(active[:, b])[:: -1 if reverses[d] else 1]:
            last[:, d, b] = step(x[t, b], *last[:, d, b], *(p[d] for p in parameters))
            y[t, d, b] = last[0, d, b]
    return [y, *last]


def gate_weights(gates, *directions):
    rows = gates * UNITS
    return [normal(*directions, rows, *rest) / 2 for rest in [(INPUTS,), (UNITS,), ()]]


def cell_inputs(states):
    return [normal(BATCH, INPUTS), *(normal(BATCH, UNITS) for _ in range(states))]


def sequence_case(steps):
    return Case(
        f"rnn of {steps} steps",
        s.rnn,
        lambda x, *w: unrolled(
            rnn_step, x, w, np.zeros((1, 1, BATCH, UNITS)), np.ones((steps, BATCH)), [False]
        ),
        [normal(steps, BATCH, INPUTS), *gate_weights(1, 1)],
    )


X = normal(STEPS, BATCH, INPUTS)
CANCELLING = ("gru", "lstm", "rnn")
CASES = [
    Case("rnn_cell", s.rnn_cell, rnn_step, [*cell_inputs(1), *gate_weights(1)]),
    Case(
        "rnn_cell with a clipped activation",
        partial(s.rnn_cell, activations="affine(2, -0.5)", clip=0.75),
        lambda x, h, w, r: 2 * np.clip(x @ w.T + h @ r.T, -0.75, 0.75) - 0.5,
        [*cell_inputs(1), *gate_weights(1)[:2]],
    ),
    *(
        Case(
            f"gru_cell {after}",
            partial(s.gru_cell, reset_after=after),
            partial(gru_step, reset_after=after),
            [*cell_inputs(1), *gate_weights(3), normal(3 * UNITS)],
        )
        for after in [False, True]
    ),
    Case(
        "lstm_cell", s.lstm_cell, lstm_step, [*cell_inputs(2), *gate_weights(4), normal(3 * UNITS)]
    ),
    sequence_case(STEPS),
    sequence_case(0),
    Case(
        "gru reversed, with a mask",
        lambda x, w, r, b, h, mask: s.gru(x, w, r, b, hidden=h, mask=mask, direction="reverse"),
        lambda x, w, r, b, h, mask: unrolled(gru_step, x, [w, r, b], [h], mask, [True]),
        [X, *gate_weights(3, 1), normal(1, BATCH, UNITS), normal(STEPS, BATCH) > -0.5],
    ),
    Case(
        "lstm bidirectional, with lengths",
        partial(s.lstm, direction="bidirectional"),
        lambda x, w, r, b, p, h, c, lengths: unrolled(
            lstm_step, x, [w, r, b, p], [h, c], np.arange(STEPS)[:, None] < lengths, [False, True]
        ),
        [
            X,
            *gate_weights(4, 2),
            normal(2, 3 * UNITS),
            *normal(2, 2, BATCH, UNITS),
            np.int32([4, 0, 2]),
        ],
    ),
]

CELL = [[3, 5], [3, 6], [6, 5], [6, 6]]
SEQUENCE = [[4, 3, 5], [1, 6, 5], [1, 6, 6]]
LSTM = [[3, 5], [3, 6], [3, 6], [24, 5], [24, 6], [24]]
REFUSALS = [
    Refusal(
        s.rnn_cell, [[5], *CELL[1:]], "x and recurrent_weights must have rank 2, got float32[5]"
    ),
    Refusal(s.rnn_cell, [[3, 4], *CELL[1:]], "axis 1 of weights (5) must be 4"),
    Refusal(s.rnn_cell, [[2, 5], *CELL[1:]], "axis 0 of hidden (3) must be 2"),
    Refusal(s.rnn_cell, [*CELL, [1, 6]], "bias must have shape [6], got float32[1, 6]"),
    Refusal(partial(s.rnn_cell, clip=-1), CELL, "clip must be 0 or more, got -1"),
    Refusal(partial(s.rnn_cell, activations="gelu"), CELL, 'hard_sigmoid, got "gelu"'),
    Refusal(partial(s.rnn_cell, activations="elu"), CELL, "elu must be followed by 1 numbers"),
    Refusal(partial(s.rnn_cell, activations=""), CELL, "1 activations for a direction, got 0"),
    Refusal(s.gru_cell, CELL, "axis 0 of recurrent_weights (6) must be 18"),
    Refusal(s.gru_cell, [*CELL[:2], [18, 5], [18, 6], [18], [6]], "recurrent_bias (6) must be 18"),
    Refusal(s.lstm_cell, [*LSTM, [24]], "axis 0 of peepholes (24) must be 18"),
    Refusal(s.lstm_cell, [*LSTM[:2], [3, 5], *LSTM[3:]], "axis 1 of cell (5) must be 6"),
    Refusal(partial(s.rnn, direction="up"), SEQUENCE, 'reverse, bidirectional, got "up"'),
    Refusal(partial(s.rnn, direction="bidirectional"), SEQUENCE, "recurrent_weights (1) must be 2"),
    Refusal(
        lambda x, w, r, n: s.rnn(x, w, r, lengths=n),
        [*SEQUENCE, ([4], "int32")],
        "axis 0 of lengths (4) must be 3",
    ),
    Refusal(
        lambda x, w, r, m: s.rnn(x, w, r, mask=m),
        [*SEQUENCE, ([3, 4], "bool")],
        "axis 0 of mask (3) must be 4",
    ),
]
