"""Tiny random decoders, inside the generation ops of ONNX Runtime's own domain."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from support import make_model, node

VOCABULARY, HEADS, DEPTH, EOS, PAD = 14, 2, 4, 3, 1
WIDTH = HEADS * DEPTH
SIMPLE_INPUTS = ["input_ids", "max_length", "min_length", "repetition_penalty", "vocab_mask"]
SIMPLE_INPUTS += ["prefix_vocab_mask", "attention_mask", "presence_mask", "seed"]
BEAM_INPUTS = [*SIMPLE_INPUTS[:3], "num_beams", "num_return_sequences", "length_penalty"]
BEAM_INPUTS += [*SIMPLE_INPUTS[3:7], "decoder_input_ids", "logits_processor"]
BEAM_INPUTS += ["cross_qk_layer_head", "extra_decoding_ids", "temperature"]
CACHE = ["rows", HEADS, None, DEPTH]


def ints(name, shape=("rows", None)):
    return helper.make_tensor_value_info(name, TensorProto.INT32, shape)


def reals(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def subgraph(nodes, inputs, outputs, vocabulary=VOCABULARY, seed=0):
    """With those of the weights that the nodes use. Equal seeds give equal weights."""
    shapes = {"words": (vocabulary, WIDTH), "places": (32, WIDTH), "head": (WIDTH, vocabulary)}
    shapes |= {"qkv": (WIDTH, 3 * WIDTH), "qkv_bias": (3 * WIDTH,)}
    shapes |= {name: (WIDTH, WIDTH) for name in ["w_key", "w_value", "w_query"]}
    generator = np.random.default_rng(seed)
    weights = {n: np.float32(generator.normal(0, 0.6, shape)) for n, shape in shapes.items()}
    weights["head_bias"] = np.float32(np.arange(vocabulary) == EOS)
    weights["by_heads"] = np.int64([0, 0, HEADS, DEPTH])
    weights["one"] = np.int64([1])
    used = {name for step in nodes for name in step.input}
    constants = [numpy_helper.from_array(x, name) for name, x in weights.items() if name in used]
    return helper.make_graph(nodes, "subgraph", inputs, outputs, constants)


def contrib(op, inputs, outputs, **attributes):
    return helper.make_node(
        op, inputs.split(" "), outputs.split(), domain="com.microsoft", **attributes
    )


def logits_of(a, b):
    return [
        node("Add", f"{a} {b}", "final"),
        node("MatMul", "final head", "unbiased"),
        node("Add", "unbiased head_bias", "logits"),
    ]


def gpt(seed=0):
    nodes = [
        node("Gather", "words input_ids", "embedded"),
        node("Gather", "places position_ids", "placed"),
        node("Add", "embedded placed", "x0"),
    ]
    for i in range(2):
        operands = f"x{i} qkv qkv_bias attention_mask past_{i}"
        nodes += [
            contrib("Attention", operands, f"y{i} present_{i}", num_heads=HEADS, unidirectional=1),
            node("Tanh", f"y{i}", f"x{i + 1}"),
        ]
    return subgraph(
        [*nodes, *logits_of("x0", "x2")],
        [ints(name) for name in ["input_ids", "position_ids", "attention_mask"]]
        + [reals(f"past_{i}", [2, *CACHE]) for i in range(2)],
        [reals("logits", ["rows", None, VOCABULARY])]
        + [reals(f"present_{i}", [2, *CACHE]) for i in range(2)],
        seed=seed,
    )


def caches(prefix, *kinds):
    return [reals(f"{prefix}_{x}_{kind}_0", CACHE) for kind in kinds for x in ["key", "value"]]


def project(source, target):
    """The keys and the values of `source`, by heads. `target` is the pattern of their names."""
    for part in ["key", "value"]:
        name = target.format(part)
        yield node("MatMul", f"{source} w_{part}", f"{name}_flat")
        yield node("Reshape", f"{name}_flat by_heads", f"{name}_split")
        yield node("Transpose", f"{name}_split", name, perm=[0, 2, 1, 3])


def decoder_layer(ids, has_past, mask):
    cross = "past" if has_past else "present"
    yield node("Gather", f"words {ids}", "x")
    yield from project("x", "new_{}" if has_past else "present_{}_self_0")
    for part in ["key", "value"] if has_past else []:
        yield node("Concat", f"past_{part}_self_0 new_{part}", f"present_{part}_self_0", axis=2)
    yield node("MatMul", "x w_query", "query")
    operands = "query present_key_self_0 present_value_self_0"
    yield contrib("MultiHeadAttention", operands, "y", num_heads=HEADS)
    operands = f"y {cross}_key_cross_0 {cross}_value_cross_0" + (f"  {mask}" if mask else "")
    yield contrib("MultiHeadAttention", operands, "z", num_heads=HEADS)
    yield node("Add", "x y", "residual")
    yield from logits_of("residual", "z")


def encoder_decoder(layout, vocabulary=VOCABULARY):
    """The attributes `encoder` and `decoder`. The layouts are "whisper", and for T5 "first step",
    "cross only" and "whole sequence"."""
    logits = reals("logits", ["rows", None, vocabulary])
    hidden = reals("encoder_hidden_states", ["rows", None, WIDTH])
    if layout == "whisper":
        mask, inputs = None, [reals("encoder_input_ids", ["rows", WIDTH, None])]
        nodes = [node("Transpose", "encoder_input_ids", hidden.name, perm=[0, 2, 1])]
    else:
        mask = "encoder_attention_mask"
        inputs = [ints("encoder_input_ids"), ints(mask)]
        nodes = [node("Gather", "words encoder_input_ids", hidden.name)]
    context = inputs[1:]
    nodes += project(hidden.name, "present_{}_cross_0")
    outputs = caches("present", "cross")
    if layout != "cross only":
        inputs = [*inputs, ints("decoder_input_ids")]
        nodes += decoder_layer("decoder_input_ids", False, mask)
        outputs = [logits, hidden, *caches("present", "self"), *outputs]
    encoder = subgraph(nodes, inputs, outputs, vocabulary)

    tokens, nodes = ints("input_ids", ["rows", 1]), [node("Identity", "input_ids", "token")]
    if layout == "whole sequence":
        # The step depends on every token so far.
        tokens, context = ints("input_ids"), inputs[:2]
        nodes = [node("ReduceMax", "input_ids one", "token")]
    if layout == "first step":
        context = [*context, hidden]
    decoder = subgraph(
        [*nodes, *decoder_layer("token", True, mask)],
        [tokens, *context, *caches("past", "self", "cross")],
        [logits, *caches("present", "self")],
        vocabulary,
    )
    return {"encoder": encoder, "decoder": decoder}


def search_model(op, inputs, outputs=("sequences",), **attributes):
    """A model of one node, which takes each of `inputs` at the op's input of that name."""
    order = BEAM_INPUTS if "Beam" in op else SIMPLE_INPUTS
    names = [name if name in inputs else "" for name in order]
    names = names[: max(map(order.index, inputs)) + 1]
    attributes = {"eos_token_id": EOS, "pad_token_id": PAD} | attributes
    types = {
        name: ([f"{name}_{axis}" for axis in range(x.ndim)] if x.ndim > 1 else x.shape, x.dtype)
        for name, x in inputs.items()
    }
    search = helper.make_node(op, names, outputs, domain="com.microsoft", **attributes)
    model = make_model([search], types, outputs)
    for output in model.graph.output:
        is_tokens = output.name == "sequences"
        output.type.tensor_type.elem_type = TensorProto.INT32 if is_tokens else TensorProto.FLOAT
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model
