"""Tiny ONNX decoders in the forms that Optimum and onnxruntime-genai write."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper
from support import make_model, run_onnxruntime

VOCABULARY, WIDTH, HEADS, HEAD, LAYERS = 96, 32, 2, 16, 2
SHORT_CONTEXT = 8


@dataclass(frozen=True)
class Exported:
    """By default, Optimum's form: learned positions, and a cache that `Concat` extends."""

    grouped: bool = False
    """GroupQueryAttention with RoPE, as onnxruntime-genai writes it."""
    inputs: tuple[str, ...] = ("attention_mask", "position_ids")
    merged: bool = False
    """As in Optimum's, the branch with a past has no causal mask."""
    square_mask: bool = False
    """The causal mask is [length, length], and so fits only one token or no past."""
    dtype: str = "float32"
    batch: str | int = "batch_size"
    transposed_keys: bool = False
    pruned: bool = False
    """Gives the logits of the last token only."""
    window: int = 0
    sliding_cache: bool = False
    long_rope: bool = False
    quantized: bool = False
    positions: int = 24

    def model(self):
        return Builder(self).model()

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model(), path, save_as_external_data=True, location=f"{path.name}_data")
        return path

    def logits(self, tokens):
        """ONNX Runtime's for a whole sequence, from the plainest form with the same weights."""
        keys = "grouped", "window", "long_rope", "quantized", "positions"
        plain = Exported(**{key: getattr(self, key) for key in keys})
        inputs = {"input_ids": np.array([tokens]), "position_ids": np.arange(len(tokens))[None]}
        inputs["attention_mask"] = np.ones((1, len(tokens)), np.int64)
        inputs |= dict.fromkeys(cache_names("past_key_values"), np.zeros((1, HEADS, 0, HEAD), "f"))
        return run_onnxruntime(plain.model(), inputs)[0][0]


def cache_names(prefix):
    return [f"{prefix}.{i}.{kind}" for i in range(LAYERS) for kind in ["key", "value"]]


class Builder:
    def __init__(self, form):
        self.form, self.nodes, self.weights, self.count = form, [], {}, 0

    def op(self, kind, *inputs, outputs=1, **attributes):
        """Inputs are names or constants."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        results = [self.name() for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def name(self):
        self.count += 1
        return f"t{self.count}"

    def constant(self, value):
        value = np.asarray(value)
        self.weights[name := self.name()] = value.astype(
            self.form.dtype if value.dtype.kind == "f" else value.dtype
        )
        return name

    def normal(self, *shape):
        return np.float16(self.random.standard_normal(shape))

    def size(self, x, axis):
        return self.op("Gather", self.op("Shape", x), axis)

    def linear(self, x, columns):
        if not self.form.quantized:
            return self.op("MatMul", x, self.normal(WIDTH, columns) / 4)
        codes = self.random.integers(256, size=(columns, 1, WIDTH // 2), dtype=np.uint8)
        sizes = {"K": WIDTH, "N": columns, "block_size": WIDTH, "domain": "com.microsoft"}
        return self.op("MatMulNBits", x, codes, self.normal(columns) / 16, **sizes)

    def key_count(self):
        past = self.size("past_key_values.0.value", 2)
        return self.op("Add", past, self.size("input_ids", 1))

    def bias(self, branch):
        """[batch, 1, length, keys], or what broadcasts to it."""
        length = self.size("input_ids", 1)
        keys = length if branch == "first" or self.form.square_mask else self.key_count()
        rows = self.op("Unsqueeze", self.op("Range", self.op("Sub", keys, length), keys, 1), [1])
        seen = self.op("LessOrEqual", self.op("Range", 0, keys, 1), rows)
        seen = self.constant([True]) if branch == "later" else seen
        if "attention_mask" in self.form.inputs:
            mask = self.op("Cast", "attention_mask", to=onnx.TensorProto.BOOL)
            seen = self.op("And", seen, self.op("Unsqueeze", mask, [1, 2]))
        return self.op("Where", seen, 0.0, np.finfo(self.form.dtype).min)

    def attention(self, parts, pasts, branch):
        query, key, value = (self.op("Reshape", x, [0, 0, HEADS, HEAD]) for x in parts)
        query, value = (self.op("Transpose", x, perm=[0, 2, 1, 3]) for x in [query, value])
        transposed = self.form.transposed_keys
        key = self.op("Transpose", key, perm=[0, 2, 3, 1] if transposed else [0, 2, 1, 3])
        if branch != "first":
            key = self.op("Concat", pasts[0], key, axis=3 if transposed else 2)
            value = self.op("Concat", pasts[1], value, axis=-2)
        columns = key if transposed else self.op("Transpose", key, perm=[0, 1, 3, 2])
        scores = self.op("Mul", self.op("MatMul", query, columns), HEAD**-0.5)
        mixed = self.op(
            "MatMul", self.op("Softmax", self.op("Add", scores, self.bias(branch))), value
        )
        mixed = self.op("Transpose", mixed, perm=[0, 2, 1, 3])
        return self.op("Reshape", mixed, [0, 0, WIDTH]), key, value

    def lengths_and_tables(self):
        """The inputs of GroupQueryAttention that follow the pasts."""

        def tables(rows, base):
            angles = np.arange(rows)[:, None] * base ** -np.linspace(0, 1, HEAD // 2)
            return [self.op("Identity", np.float16(f(angles))) for f in [np.cos, np.sin]]

        if "seqlens_k" in self.form.inputs:
            return ["seqlens_k", "total_sequence_length", *tables(self.form.positions, 100)]
        total = self.size("attention_mask", 1)
        last = self.op("Sub", self.op("ReduceSum", "attention_mask", [1], keepdims=0), 1)
        lengths = [self.op("Cast", x, to=onnx.TensorProto.INT32) for x in [last, total]]
        if not self.form.long_rope:
            return lengths + tables(self.form.positions, 100)
        return lengths + self.choice(
            self.op("Greater", total, SHORT_CONTEXT),
            lambda: tables(self.form.positions, 3),
            lambda: tables(SHORT_CONTEXT, 100),
        )

    def choice(self, flag, *bodies):
        outer, branches = self.nodes, {}
        for key, body in zip(["then_branch", "else_branch"], bodies, strict=True):
            self.nodes = []
            results = [onnx.ValueInfoProto(name=name) for name in body()]
            branches[key] = helper.make_graph(self.nodes, key, [], results)
        self.nodes = outer
        return self.op("If", flag, outputs=len(results), **branches)

    def body(self, branch=None):
        """The logits, and then the presents."""
        form, presents, self.random = self.form, [], np.random.default_rng(0)
        x = self.op("Gather", self.normal(VOCABULARY, WIDTH), "input_ids")
        if form.grouped:
            extras = self.lengths_and_tables()
            options = {"num_heads": HEADS, "kv_num_heads": HEADS, "do_rotary": 1}
            options |= {"local_window_size": form.window or -1, "domain": "com.microsoft"}
            options |= {"sliding_window_cache": 1} if form.sliding_cache else {}
        else:
            positions = "position_ids"
            if positions not in form.inputs:
                past = self.size("past_key_values.0.value", 2)
                positions = self.op("Range", past, self.key_count(), 1)
            x = self.op("Add", x, self.op("Gather", self.normal(form.positions, WIDTH), positions))
        for layer in range(LAYERS):
            parts = [self.linear(x, WIDTH) for _ in range(3)]
            pasts = cache_names("past_key_values")[2 * layer : 2 * layer + 2]
            mixed, *cache = (
                self.op("GroupQueryAttention", *parts, *pasts, *extras, outputs=3, **options)
                if form.grouped
                else self.attention(parts, pasts, branch)
            )
            x = self.op("Add", x, self.op("Tanh", self.linear(mixed, WIDTH)))
            presents += cache
        if form.pruned:
            x = self.op("Unsqueeze", self.op("Gather", x, -1, axis=1), [1])
        return [self.op("Add", self.linear(x, VOCABULARY), self.normal(VOCABULARY)), *presents]

    def declared_inputs(self):
        form, batch = self.form, self.form.batch
        optional = {
            "attention_mask": ([batch, "total_sequence_length"], "int64"),
            "position_ids": ([batch, "sequence_length"], "int64"),
            "seqlens_k": ([batch], "int32"),
            "total_sequence_length": ([], "int32"),
            "pixel_values": ([batch, 3], "float32"),
        }
        inputs = {"input_ids": optional["position_ids"]}
        inputs |= {name: optional[name] for name in form.inputs}
        for name in cache_names("past_key_values"):
            sizes = ["past_sequence_length", "kv_cache_dim" if form.grouped else HEAD]
            is_transposed = form.transposed_keys and name.endswith("key")
            inputs[name] = [batch, HEADS, *sizes[:: -1 if is_transposed else 1]], form.dtype
        return inputs | ({"use_cache_branch": ([1], "bool")} if form.merged else {})

    def model(self):
        results = (
            self.choice("use_cache_branch", lambda: self.body("later"), lambda: self.body("first"))
            if self.form.merged
            else self.body()
        )
        outputs = ["logits", *cache_names("present")]
        for result, name in zip(results, outputs, strict=True):
            self.nodes.append(helper.make_node("Identity", [result], [name]))
        model = make_model(self.nodes, self.declared_inputs(), outputs, self.weights)
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model
