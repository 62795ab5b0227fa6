from functools import partial

import numpy as np
from harness import Case, Refusal
from scipy.special import softmax
from support import normal

import sartor as s


def plain_attention(q, k, v, mask=None, offset=0, key_lengths=None, **options):
    """One query at a time, over only the keys that it sees."""
    k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q @ k.mT * options.get("scale", q.shape[-1] ** -0.5)
    if cap := options.get("softcap"):
        scores = np.tanh(scores / cap) * cap
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    y = np.zeros(q.shape[:-1] + v.shape[-1:])
    for *batch, head, i in np.ndindex(q.shape[:-1]):
        place = i + np.broadcast_to(offset, q.shape[:-3])[*batch]
        first = place - options.get("left_window", 99)
        last = place + (0 if options.get("causal") else options.get("right_window", 99))
        end = k.shape[-2] if key_lengths is None else key_lengths[*batch]
        row = scores[*batch, head, i]
        seen = [j for j in range(end) if first <= j <= last and row[j] > -np.inf]
        if seen:
            y[*batch, head, i] = softmax(row[seen]) @ v[*batch, head, seen]
    return y


def attention_case(note, *extras, heads=(4, 2), batch=(2,), keys=19, **options):
    shapes = [(heads[0], 5, 8), (heads[1], keys, 8), (heads[1], keys, 3)]
    return Case(
        f"attention {note}",
        partial(s.attention, **options),
        partial(plain_attention, **options),
        [*(normal(*batch, *shape) for shape in shapes), *extras],
    )


def summed_attention(q, k, v):
    """Without decay or correction, the recurrence is causal attention without the softmax."""
    return np.tril(q @ np.repeat(k, 2, 1).mT) @ np.repeat(v, 2, 1) / 8**0.5, k.mT @ v


def gated_delta_rule(q, k, v, state, decay, beta):
    states = []
    for t in range(q.shape[2]):
        key, rate = k[:, :, t, :, None], beta[:, :, t, :, None]
        erase = np.eye(k.shape[-1]) - rate * key @ key.mT
        state = erase @ (np.exp(decay[:, :, t, :, None]) * state) + rate * key @ v[:, :, t, None]
        states.append(state)
    states = np.stack(states, 2)
    return 0.5 * np.einsum("bhtk,bhtkv->bhtv", q, states), state, states


def rotated(x, cos, sin, interleaved):
    pairs = np.arange(2 * cos.shape[-1])
    first, second = pairs.reshape(-1, 2).T if interleaved else pairs.reshape(2, -1)
    turned = (x[..., first] + 1j * x[..., second]) * (cos + 1j * sin)
    y = x.copy()
    y[..., first], y[..., second] = turned.real, turned.imag
    return y


def rotary_case(depth, interleaved):
    return Case(
        f"rotary_embedding {depth} {interleaved}",
        partial(s.rotary_embedding, interleaved=interleaved),
        partial(rotated, interleaved=interleaved),
        [normal(2, 3, 5, depth), normal(5, 4), normal(2, 1, 5, 4)],
    )


ROWS = np.arange(5)[:, None]
CANCELLING = ("attention ", "linear_attention", "mix_values", "rotary_embedding")
CASES = [
    Case(
        "attention_scores",
        lambda q, k: s.attention_scores(q, k, causal=True, normalized=True),
        lambda q, k: plain_attention(q, k, np.eye(5)[None], causal=True),
        [normal(2, 3, 8), normal(1, 5, 8)],
    ),
    Case(
        "mix_values",
        s.mix_values,
        lambda weights, value: weights @ np.repeat(value, 2, 0),
        [normal(4, 3, 5), normal(2, 5, 7)],
    ),
    attention_case("causal", heads=(3, 3), batch=(), causal=True, scale=0.2),
    attention_case("of grouped heads", (normal(2, 1, 5, 19) > 0) & (ROWS != 2), softcap=1.5),
    attention_case(
        "with a bias", np.where(ROWS == 1, -np.inf, normal(4, 5, 19)), heads=(4, 1), batch=(2, 2)
    ),
    attention_case(
        "over a cache", np.array(True), np.array([-2, 9]), np.array([3, 12]), causal=True
    ),
    attention_case("in a window", keys=3, left_window=1, right_window=1),
    attention_case("without keys", keys=0, causal=True),
    Case(
        "linear_attention",
        s.linear_attention,
        summed_attention,
        [normal(2, 4, 5, 8), normal(2, 2, 5, 8), normal(2, 2, 5, 3)],
    ),
    Case(
        "linear_attention by the gated delta rule",
        partial(s.linear_attention, scale=0.5, every_state=True),
        gated_delta_rule,
        [normal(2, 3, *shape) / 2 for shape in [(5, 4), (5, 4), (5, 7), (4, 7), (5, 4), (5, 1)]],
    ),
    *(rotary_case(depth, interleaved) for depth in [8, 11] for interleaved in [False, True]),
]

Q, KV = [2, 4, 5, 8], [2, 2, 7, 8]
REFUSALS = [
    Refusal(s.attention, [[5, 8]] * 3, "query must have rank 3 or more, got float32[5, 8]"),
    Refusal(s.attention, [Q, KV[1:], KV], "key must have rank 4, got float32[2, 7, 8]"),
    Refusal(s.attention, [Q, KV, [3, 2, 7, 8]], "the value's batch (3) must equal the query's (2)"),
    Refusal(s.attention, [Q, [2, 0, 7, 8], KV], "key must have 1 head or more, got 0"),
    Refusal(s.attention, [Q, [2, 3, 7, 8], KV], "heads (4) must be a multiple of the key's"),
    Refusal(s.attention, [Q, [2, 2, 7, 9], KV], "the key's depth (9) must equal the query's (8)"),
    Refusal(s.attention, [Q, KV, [2, 4, 7, 8]], "the value's heads (4) must equal the key's (2)"),
    Refusal(s.attention, [Q, KV, [2, 2, 6, 8]], "the value's length (6) must equal the key's (7)"),
    Refusal(s.attention, [Q, KV, KV, ([7], "int32")], "mask must hold bool or float32, got int32"),
    Refusal(s.attention, [Q, KV, KV, [5, 6]], "axis -1 (6) must be 1 or 7"),
    Refusal(s.attention, [Q, KV, KV, [7], ([3], "int64")], "axis -1 (3) must be 1 or 2"),
    Refusal(partial(s.attention, scale=np.inf), [Q, KV, KV], "scale must be finite, got inf"),
    Refusal(partial(s.attention, softcap=-1), [Q, KV, KV], "softcap must be finite, and 0 or more"),
    Refusal(partial(s.attention, left_window=-2), [Q, KV, KV], "must be -1 or more, got -2 and -1"),
    Refusal(s.linear_attention, [Q[1:]] * 3, "query must have rank 4, got float32[4, 5, 8]"),
    Refusal(s.linear_attention, [Q, KV, KV], "the key's steps (7) must equal the query's (5)"),
    Refusal(s.linear_attention, [Q, Q, Q, [7, 8]], "axis -2 (7) must be 1 or 8"),
    Refusal(s.linear_attention, [Q, Q, Q, [], [3]], "axis -1 (3) must be 1 or 8"),
    Refusal(s.linear_attention, [Q, Q, Q, [], [], [4, 1]], "axis -2 (4) must be 1 or 5"),
    Refusal(s.rotary_embedding, [[8], [], [4]], "rank 1 or more, got float32[8], float32[] and"),
    Refusal(s.rotary_embedding, [[8], [3], [4]], "cosines (3) must be as many as the sines (4)"),
    Refusal(s.rotary_embedding, [[7], [4], [4]], "that turn (8) must fit the last axis (7)"),
    Refusal(s.rotary_embedding, [[2, 8], [3, 4], [4]], "axis -2 (3) must be 1 or 2"),
]
