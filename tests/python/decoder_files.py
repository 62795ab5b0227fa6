"""Tiny language models with random weights, as Hugging Face folders and as GGUF files."""

import json
import re

import gguf
import numpy as np
from array_formats import safetensors_bytes

SIZES = {
    "vocab_size": 96,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-2,
    "rope_theta": 100.0,
    "tie_word_embeddings": False,
}
GEMMA = {"tie_word_embeddings": True, "query_pre_attn_scalar": 8, "sliding_window": 3}
# Each family's options, with values that a GGUF file can hold.
FAMILIES = {
    "llama": {},
    "smollm3": {"num_hidden_layers": 4},
    "mistral": {"sliding_window": 3},
    "qwen2": {},
    "qwen3": {"head_dim": 16},
    "gemma2": {**GEMMA, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": {**GEMMA, "sliding_window_pattern": 2, "rope_local_base_freq": 20.0},
    "phi3": {"partial_rotary_factor": 0.5},
    "gpt2": {"num_key_value_heads": 4, "tie_word_embeddings": True},
}
GGUF_KEYS = {
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_hidden_layers": "block_count",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "head_dim": "attention.key_length",
    "max_position_embeddings": "context_length",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "rope_theta": "rope.freq_base",
    "rope_local_base_freq": "rope.freq_base_swa",
    "sliding_window": "attention.sliding_window",
    "sliding_window_pattern": "attention.sliding_window_pattern",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
}
GPT2_KEYS = {
    "vocab_size": "vocab_size",
    "hidden_size": "n_embd",
    "intermediate_size": "n_inner",
    "num_hidden_layers": "n_layer",
    "num_attention_heads": "n_head",
    "max_position_embeddings": "n_positions",
    "rms_norm_eps": "layer_norm_epsilon",
}
MODULES = {
    "token_embd": "embed_tokens",
    "output_norm": "norm",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_qkv": "self_attn.qkv_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}
GEMMA_MODULES = {
    "post_attention_norm": "post_attention_layernorm",
    "ffn_norm": "pre_feedforward_layernorm",
    "post_ffw_norm": "post_feedforward_layernorm",
}
FAMILY_MODULES = {
    "gemma2": GEMMA_MODULES,
    "gemma3_text": GEMMA_MODULES,
    "phi3": {"ffn_up": "mlp.gate_up_proj"},
    "gpt2": {
        "token_embd": "wte",
        "position_embd": "wpe",
        "output_norm": "ln_f",
        "attn_norm": "ln_1",
        "attn_qkv": "attn.c_attn",
        "attn_output": "attn.c_proj",
        "ffn_norm": "ln_2",
        "ffn_up": "mlp.c_fc",
        "ffn_down": "mlp.c_proj",
    },
}


class Decoder:
    """A random model of one of `FAMILIES`, whose `options` are keys of config.json.

    `weights` has GGUF's names, with matrices as [out, in], whole norm weights, and queries and keys
    in Hugging Face's order. The model has no end token unless `eos_token_id` is given.
    """

    def __init__(self, family="llama", seed=0, **options):
        self.family = family
        self.is_gemma = family.startswith("gemma")
        self.config = SIZES | FAMILIES[family] | options
        random = np.random.default_rng(seed)
        self.weights = {}
        for name, shape in self._shapes():
            noise = random.standard_normal(shape, np.float32)
            is_vector = len(shape) == 1
            self.weights[f"{name}.weight"] = 1 + noise / 4 if is_vector else noise / shape[1] ** 0.5
            has_bias = family == "qwen2" and name.endswith(("_q", "_k", "_v"))
            if has_bias or (family == "gpt2" and not name.endswith("embd")):
                self.weights[f"{name}.bias"] = random.standard_normal(shape[0], np.float32) / 4

    def _shapes(self):
        config, family = self.config, self.family
        width, hidden, head = (config[k] for k in ["hidden_size", "intermediate_size", "head_dim"])
        queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
        layer = {"attn_norm": [width], "attn_output": [width, queries], "ffn_norm": [width]}
        layer |= {"ffn_up": [hidden * (1 + (family == "phi3")), width], "ffn_down": [width, hidden]}
        if family in ("phi3", "gpt2"):
            layer["attn_qkv"] = [queries + 2 * keys, width]
        else:
            layer |= {"attn_q": [queries, width], "attn_k": [keys, width], "attn_v": [keys, width]}
            layer["ffn_gate"] = [hidden, width]
        if family in ("qwen3", "gemma3_text"):
            layer |= {"attn_q_norm": [head], "attn_k_norm": [head]}
        if self.is_gemma:
            layer |= {"post_attention_norm": [width], "post_ffw_norm": [width]}
        yield "token_embd", [config["vocab_size"], width]
        if family == "gpt2":
            yield "position_embd", [config["max_position_embeddings"], width]
        for i in range(config["num_hidden_layers"]):
            yield from ((f"blk.{i}.{name}", shape) for name, shape in layer.items())
        yield "output_norm", [width]
        if not config["tie_word_embeddings"]:
            yield "output", [config["vocab_size"], width]

    def folder_tensors(self):
        modules = MODULES | FAMILY_MODULES.get(self.family, {})
        body, layers = ("transformer", "h") if self.family == "gpt2" else ("model", "layers")
        tensors = {}
        for name, array in self.weights.items():
            layer, part, kind = re.fullmatch(r"(?:blk\.(\d+)\.)?(\w+)\.(\w+)", name).groups()
            prefix = f"{body}.{layers}.{layer}" if layer else body
            module = "lm_head" if part == "output" else f"{prefix}.{modules[part]}"
            if self.family == "gpt2" and layer:
                array = np.ascontiguousarray(array.T)
            tensors[f"{module}.{kind}"] = array - 1 if self.is_gemma and "norm" in part else array
        return tensors

    def folder_config(self):
        config = {"model_type": self.family}
        for key, value in self.config.items():
            config[GPT2_KEYS.get(key, key) if self.family == "gpt2" else key] = value
        return config

    def write_folder(self, folder, shards=1):
        return write_folder(folder, self.folder_config(), self.folder_tensors(), shards)

    def gguf_tensors(self):
        tensors = dict(self.weights)
        for name, array in tensors.items():
            # These files put the two elements that RoPE turns together side by side.
            if self.family in ("llama", "mistral", "smollm3") and re.search(r"attn_[qk]\.", name):
                halves = array.reshape(-1, 2, self.config["head_dim"] // 2, *array.shape[1:])
                tensors[name] = halves.swapaxes(1, 2).reshape(array.shape)
        return tensors

    def gguf_metadata(self):
        config = self.config
        architecture = {"mistral": "llama", "gemma3_text": "gemma3"}.get(self.family, self.family)
        keys = {GGUF_KEYS[key]: value for key, value in config.items() if key in GGUF_KEYS}
        if self.family == "gpt2":
            keys["attention.layer_norm_epsilon"] = keys.pop("attention.layer_norm_rms_epsilon")
            del keys["rope.freq_base"]
        else:
            share = config.get("partial_rotary_factor", 1)
            keys["rope.dimension_count"] = int(config["head_dim"] * share)
        metadata = {"general.architecture": architecture}
        if "eos_token_id" in config:
            metadata["tokenizer.ggml.eos_token_id"] = config["eos_token_id"]
        return metadata | {f"{architecture}.{key}": value for key, value in keys.items()}

    def write_gguf(self, path, metadata=None, tensors=None, parts=1):
        """`metadata` and `tensors` add entries or replace them, and None removes one."""
        metadata = self.gguf_metadata() | (metadata or {})
        return write_gguf(path, metadata, self.gguf_tensors() | (tensors or {}), parts)


def write_folder(folder, config, tensors, shards=1):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    if shards == 1:
        (folder / "model.safetensors").write_bytes(safetensors_bytes(tensors))
        return folder
    weight_map = {}
    for i in range(shards):
        file, names = f"model-{i + 1:05}-of-{shards:05}.safetensors", list(tensors)[i::shards]
        (folder / file).write_bytes(safetensors_bytes({name: tensors[name] for name in names}))
        weight_map |= dict.fromkeys(names, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return folder


def write_gguf(path, metadata, tensors, parts=1):
    """Gives the path of the first part. A tensor is an array, or its bytes and their ggml type."""
    tensors = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    metadata = {key: value for key, value in metadata.items() if value is not None}
    writer = gguf.GGUFWriter(
        path,
        metadata.pop("general.architecture"),
        split_max_tensors=-(-len(tensors) // parts) if parts > 1 else 0,
    )
    for key, value in metadata.items():
        if key == "general.alignment":
            writer.add_custom_alignment(value)
        else:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in tensors.items():
        array, ggml_type = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, array, raw_dtype=ggml_type)
    first = writer.format_shard_names(path)[0]
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return first
