"""ONNX Runtime's attention ops, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from microsoft_nodes import check, mild, model_of
from single_nodes import Given, run_sartor
from support import assert_close, integers, normal, run_onnxruntime

import sartor

X, WIDTH, HEADS = normal(2, 5, 32), 32, 2
ANGLES = normal(48, 8)
ROTARY = [np.cos(ANGLES), np.sin(ANGLES)]
FLAGS = np.int32([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]])
GROUPS = {"num_heads": 4, "kv_num_heads": 2}

MASKS = [
    None,
    np.int32([3, 5]),
    np.int32([3, 5, 1, 2]),
    np.int32([3, 5, 0, 5, 10, 0, 5, 10]),
    FLAGS,
    np.int32(normal(2, 5, 5) > -1) | np.eye(5, dtype=np.int32),
]


@pytest.mark.parametrize(
    "mask", MASKS, ids=["none", "lengths", "bounds", "offsets", "flags", "square"]
)
def test_attention(mask):
    operands = [
        X,
        normal(WIDTH, 80) / 6,
        normal(80),
        None if mask is None else Given(mask),
        None,
        Given(normal(1, HEADS, 5, 5)),
    ]
    check("Attention", operands, num_heads=HEADS, qkv_hidden_sizes=[32, 32, 16], scale=0.3)


def test_attention_with_a_past():
    past, mask = (
        Given(normal(2, 2, HEADS, 3, 16)),
        Given(np.hstack([FLAGS[:, :3], np.ones_like(FLAGS)])),
    )
    check(
        "Attention",
        [X, normal(WIDTH, 96) / 6, normal(96), mask, past],
        2,
        num_heads=HEADS,
        unidirectional=1,
    )
    operands = [
        integers("uint8", 2, 5, 32),
        mild(32, 96),
        normal(96),
        np.float32(0.01),
        np.float32(0.01),
        mask,
        np.uint8(120),
        np.int8(0),
        past,
    ]
    check("QAttention", operands, 2, num_heads=HEADS, unidirectional=1)


@pytest.mark.parametrize("mask", [None, np.int32([3, 5]), FLAGS], ids=["none", "lengths", "flags"])
def test_multi_head_attention(mask):
    mask = None if mask is None else Given(mask)
    check(
        "MultiHeadAttention",
        [
            X[:, :3],
            Given(X * 0.5),
            Given(normal(2, 5, 8)),
            normal(72),
            mask,
            Given(normal(2, 1, 3, 5)),
        ],
        num_heads=HEADS,
    )
    past = [Given(normal(2, HEADS, 3, 16)) for _ in "kv"]
    new = [Given(normal(2, 2, WIDTH)) for _ in "kv"]
    check(
        "MultiHeadAttention",
        [X[:, :2], *new, normal(96), mask, None, *past],
        3,
        num_heads=HEADS,
        unidirectional=1,
    )


def test_multi_head_attention_on_packed_heads():
    q, k, v = normal(3, 2, 5, HEADS, 16)
    flat = [x.reshape(2, 5, WIDTH) for x in (q, k, v)]
    (expected,) = run_onnxruntime(
        *model_of("MultiHeadAttention", [flat[0], *map(Given, flat[1:])], num_heads=HEADS)
    )
    by_heads = [Given(x.swapaxes(1, 2)) for x in (k, v)]
    for operands in (
        [np.stack([q, k, v], 3)],
        [flat[0], Given(np.stack([k, v], 3))],
        [flat[0], *by_heads],
    ):
        assert_close(
            run_sartor(*model_of("MultiHeadAttention", operands, num_heads=HEADS))[0],
            expected,
            1e-5,
            cancels=True,
        )


@pytest.mark.parametrize(
    ("batch", "count", "past", "totals"),
    [(2, 5, 0, [5, 5]), (2, 1, 6, [7, 4]), (1, 3, 4, [7])],
    ids=["prompt", "step", "later prompt"],
)
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"do_rotary": 1, "scale": 0.1},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0},
        {"local_window_size": 3},
        {"smooth_softmax": 1},
        {"packed": 1},
        {"sink": 1},
    ],
    ids=lambda attributes: " ".join(attributes),
)
def test_group_query_attention(batch, count, past, totals, attributes):
    attributes = dict(attributes)
    operands = [
        normal(batch, count, 4 * 16),
        Given(normal(batch, count, 32)),
        Given(normal(batch, count, 32)),
    ]
    if attributes.pop("packed", 0):
        operands = [normal(batch, count, 8 * 16), None, None]
    is_used = np.arange(past)[:, None] < np.reshape(totals, (-1, 1, 1, 1)) - count
    operands += [Given(normal(batch, 2, past, 16) * is_used) for _ in "kv"]
    operands += [Given(np.int32(totals) - 1), Given(np.array(max(totals), np.int32))]
    operands += ROTARY if attributes.get("do_rotary") else [None, None]
    if attributes.pop("sink", 0):
        operands += [None, Given(normal(1, 4, count, max(totals))), normal(4)]
    check("GroupQueryAttention", operands, 3, num_heads=4, kv_num_heads=2, **attributes)


@pytest.mark.parametrize(
    ("queries", "keys", "past"), [(1, 5, 0), (3, 5, 0), (5, 3, 0), (1, 3, 2), (2, 3, 2), (3, 3, 2)]
)
def test_the_last_causal_query_sees_every_key(queries, keys, past):
    new = [Given(normal(2, keys, WIDTH)) for _ in "kv"]
    cache = [Given(normal(2, HEADS, past, 16)) for _ in "kv"] if past else []
    check(
        "MultiHeadAttention",
        [X[:, :queries], *new, None, None, None, *cache],
        3,
        num_heads=HEADS,
        unidirectional=1,
    )


@pytest.mark.parametrize("has_beams", [False, True])
@pytest.mark.parametrize(
    ("op", "tokens"),
    [("MultiHeadAttention", 1), ("MultiHeadAttention", 2), ("DecoderMaskedMultiHeadAttention", 1)],
)
def test_a_cache_of_fixed_capacity(op, tokens, has_beams):
    new = [normal(4, tokens, WIDTH), *(Given(normal(4, tokens, WIDTH)) for _ in "kv")]
    cache = [*(Given(normal(4, HEADS, 7, 16)) for _ in "kv"), Given(np.int32([3]))]
    beams = Given(np.int32(normal(2, 2, 7) > 0)) if has_beams else None
    masks = [
        Given(np.int32(np.arange(3 + tokens) != np.arange(4)[:, None] % 3)),
        Given(normal(1, HEADS, tokens, 3 + tokens)),
    ]
    if op == "MultiHeadAttention":
        check(op, [*new, normal(96), *masks, *cache, beams], 4, num_heads=HEADS, unidirectional=1)
    else:
        width = np.int32([2]) if has_beams else None
        check(
            op,
            [*new, *masks, *cache, width, beams, normal(96)],
            4,
            num_heads=HEADS,
            past_present_share_buffer=1,
            output_qk=1,
            scale=0.2,
        )


def test_decoder_masked_cross_attention():
    memory = [Given(normal(2, HEADS, 5, 16)) for _ in "kv"]
    operands = [X[:, :1], *memory, Given(FLAGS), *[None] * 6, normal(96)]
    check(
        "DecoderMaskedMultiHeadAttention",
        operands,
        4,
        compared=[0, 3],
        num_heads=HEADS,
        output_qk=1,
    )


def test_a_full_cache_fails_the_run():
    new, cache = [Given(X[:, :1])] * 2, [Given(normal(2, HEADS, 3, 16))] * 2
    operands = [X[:, :1], *new, None, None, None, *cache, Given(np.int32([3]))]
    with pytest.raises(sartor.Error, match=r"new keys \(4\) must fit the cache \(3\)"):
        run_sartor(*model_of("MultiHeadAttention", operands, num_heads=HEADS))


def grouped_operands(totals, count, cache, keys=None):
    batch, keys = len(totals), count if keys is None else keys
    new = [normal(batch, count, 64), *(Given(normal(batch, keys, 32)) for _ in "kv")]
    lengths = [Given(np.int32(totals) - 1), Given(np.array(max(totals), np.int32))]
    return [*new, *map(Given, cache), *lengths, *ROTARY]


@pytest.mark.parametrize("stage", [1, 2])
def test_group_query_attention_scores(stage):
    operands = [*grouped_operands([7], 3, normal(2, 1, 2, 4, 16)), None, Given(normal(1, 4, 3, 7))]
    check(
        "GroupQueryAttention",
        operands,
        4,
        qk_output=stage,
        do_rotary=1,
        local_window_size=3,
        softcap=2.0,
        **GROUPS,
    )


@pytest.mark.parametrize("count", [1, 3])
def test_group_query_attention_on_the_cache_of_another_layer(count):
    check(
        "GroupQueryAttention",
        grouped_operands([5], count, normal(2, 1, 2, 5, 16), 0),
        3,
        compared=[0, 1, 2],
        do_rotary=1,
        **GROUPS,
    )


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(("mode", "scales"), [("PER_TENSOR", (1,)), ("PER_CHANNEL", (1, 2, 1, 16))])
def test_group_query_attention_with_a_quantized_cache(bits, mode, scales):
    cache = integers("int8" if bits == 8 else "uint8", 2, 1, 2, 4, 2 * bits)
    scales = (1 + np.abs(normal(2, *scales))) / 2 ** (bits - 1)
    operands = [*grouped_operands([6], 2, cache), None, None, None, *scales]
    check(
        "GroupQueryAttention",
        operands,
        3,
        k_quant_type=mode,
        v_quant_type=mode,
        kv_cache_bit_width=bits,
        **GROUPS,
    )


@pytest.mark.parametrize("capacity", [3, 5])
def test_group_query_attention_with_a_sliding_cache(capacity):
    """Rows of the cache that are not resident are unspecified, so each engine keeps its own."""
    cache, total = np.zeros((2, 1, 2, capacity, 16), np.float32), 0
    operands = [*grouped_operands([1], 1, cache), None, Given(normal(1, 1, 1, 1))]
    model, _ = model_of(
        "GroupQueryAttention",
        operands,
        3,
        do_rotary=1,
        local_window_size=3,
        sliding_window_cache=1,
        **GROUPS,
    )
    for port in model.graph.input:
        for axis in {"x1": [1], "x2": [1], "x10": [2, 3]}.get(port.name, []):
            port.type.tensor_type.shape.dim[axis].dim_param = f"{port.name}_{axis}"
    program, ours, theirs = sartor.compile(sartor.load(model.SerializeToString())), cache, cache
    for count in [2, 1, 1, 1, 1, 7, 1, 2]:
        total += count
        inputs = {
            "x0": normal(1, count, 64),
            "x1": normal(1, count, 32),
            "x2": normal(1, count, 32),
            "x5": np.int32([total - 1]),
            "x6": np.array(total, np.int32),
            "x10": normal(1, 1, count, total),
        }
        actual, *ours = program.run(inputs | {"x3": ours[0], "x4": ours[1]}).values()
        expected, *theirs = run_onnxruntime(model, inputs | {"x3": theirs[0], "x4": theirs[1]})
        assert_close(actual, expected, 1e-5, cancels=True)
        resident = total - max(-((capacity - total) // (capacity - 2)), 0) * (capacity - 2)
        assert_close(
            np.stack(ours)[..., :resident, :],
            np.stack(theirs)[..., :resident, :],
            1e-5,
            cancels=True,
        )


def test_group_query_attention_on_padded_chunks():
    totals, counts = [5, 2, 4], [3, 1, 0]
    operands = [
        *grouped_operands(totals, 3, normal(2, 3, 2, 8, 16)),
        *[None] * 7,
        Given(np.int32(counts)),
    ]
    model, inputs = model_of("GroupQueryAttention", operands, 3, do_rotary=1, **GROUPS)
    actual, expected = run_sartor(model, inputs), run_onnxruntime(model, inputs)
    for row, (total, count) in enumerate(zip(totals, counts, strict=True)):
        assert_close(actual[0][row, :count], expected[0][row, :count], 1e-5, cancels=True)
        for i in 1, 2:
            assert_close(actual[i][row, :, :total], expected[i][row, :, :total], 1e-5, cancels=True)


@pytest.mark.parametrize(
    ("count", "totals"),
    [(40, [40, 40]), (1, [41, 41]), (1, [20, 20])],
    ids=["prompt", "late step", "early step"],
)
@pytest.mark.parametrize("do_rotary", [0, 1])
def test_sparse_attention(count, totals, do_rotary):
    *new, keys, values = grouped_operands(totals, count, normal(2, 2, 2, 48, 16))[:5]
    layouts = [
        np.int32([[0, 1, 3, 5], [0, 1, 2, 4]]),
        np.int32([[0, 0, 1, 1, 2], [0, 1, 0, 2, -1]]),
    ]
    lengths = [Given(np.int32([max(totals)])), Given(np.int32(totals))]
    operands = [*new, keys, values, *layouts, *lengths, *(ROTARY if do_rotary else [])]
    model, inputs = model_of(
        "SparseAttention", operands, 3, sparse_block_size=16, do_rotary=do_rotary, **GROUPS
    )
    # ONNX Runtime needs each present to be its past's own memory.
    session = onnxruntime.InferenceSession(model.SerializeToString())
    binding = session.io_binding()
    given = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in inputs.items()}
    for name, value in given.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y0")
    binding.bind_ortvalue_output("y1", given["x3"])
    binding.bind_ortvalue_output("y2", given["x4"])
    session.run_with_iobinding(binding)
    for actual, expected in zip(
        run_sartor(model, inputs), binding.copy_outputs_to_cpu(), strict=True
    ):
        assert_close(actual, expected, 1e-5, cancels=True)


@pytest.mark.parametrize(
    ("x", "attributes"),
    [
        (X, {"num_heads": 2, "scale": 1.5}),
        (X, {"num_heads": 1, "rotary_embedding_dim": 16, "mrope_layout": 1}),
        (normal(2, 3, 5, 16), {"interleaved": 1, "mrope_layout": 1}),
    ],
)
def test_multimodal_rotary_embedding(x, attributes):
    positions = Given(np.int64(normal(3, 2, 5) * 99) % 48)
    check("MRotaryEmbedding", [x, positions, *ROTARY], mrope_section=[4, 3, 1], **attributes)


def test_rotary_embedding_of_packed_sequences():
    check("RotaryEmbedding", [X, Given(np.int64(FLAGS) * 7), *ROTARY], is_packed_batching=1)
