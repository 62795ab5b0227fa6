"""The logits of a `decoder_files.Decoder`, in NumPy and float64."""

import numpy as np


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def capped(x, cap):
    return np.tanh(x / cap) * cap if cap else x


def window_of(model, layer):
    pattern = model.config.get("sliding_window_pattern", 2 if model.is_gemma else None)
    return None if pattern and (layer + 1) % pattern == 0 else model.config.get("sliding_window")


def rotated(model, layer, x):
    """`x` is [heads, length, head size]. Knows plain RoPE and LongRoPE."""
    config, length = model.config, x.shape[1]
    if model.family == "gpt2" or (model.family == "smollm3" and layer % 4 == 3):
        return x
    is_local = model.family == "gemma3_text" and window_of(model, layer)
    pairs = int(x.shape[-1] * config.get("partial_rotary_factor", 1)) // 2
    base = config["rope_local_base_freq" if is_local else "rope_theta"]
    frequencies, magnitude = base ** (-np.arange(pairs) / pairs), 1
    if scaling := config.get("rope_scaling"):
        is_long = length > config["original_max_position_embeddings"]
        frequencies /= scaling["long_factor" if is_long else "short_factor"]
        magnitude = scaling["attention_factor"]
    turns = magnitude * np.exp(1j * np.outer(np.arange(length), frequencies))
    turned = (x[..., :pairs] + 1j * x[..., pairs : 2 * pairs]) * turns
    return np.concatenate([turned.real, turned.imag, x[..., 2 * pairs :]], -1)


def linear(model, name, x):
    return x @ model.weights[f"{name}.weight"].T + model.weights.get(f"{name}.bias", 0)


def normed(model, name, x):
    """Leaves `x` as it is where the family has no such norm."""
    if f"{name}.weight" not in model.weights:
        return x
    x = x - x.mean(-1, keepdims=True) if model.family == "gpt2" else x
    x = x / np.sqrt((x * x).mean(-1, keepdims=True) + model.config["rms_norm_eps"])
    return x * model.weights[f"{name}.weight"] + model.weights.get(f"{name}.bias", 0)


def attended(model, layer, x):
    config, name, length = model.config, f"blk.{layer}.attn", len(x)
    heads, key_heads = config["num_attention_heads"], config["num_key_value_heads"]
    parts = ["qkv"] if f"{name}_qkv.weight" in model.weights else "qkv"
    stacked = np.hstack([linear(model, f"{name}_{part}", x) for part in parts])
    stacked = stacked.reshape(length, -1, config["head_dim"]).swapaxes(0, 1)
    q, k, v = np.split(stacked, [heads, heads + key_heads])
    q = rotated(model, layer, normed(model, f"{name}_q_norm", q))
    k = rotated(model, layer, normed(model, f"{name}_k_norm", k))
    k, v = (np.repeat(part, heads // key_heads, 0) for part in (k, v))
    scores = q @ k.swapaxes(1, 2) / config.get("query_pre_attn_scalar", config["head_dim"]) ** 0.5
    age = np.subtract.outer(np.arange(length), np.arange(length))
    is_seen = (age >= 0) & (age < (window_of(model, layer) or length))
    shares = np.exp(capped(scores, config.get("attn_logit_softcapping"))) * is_seen
    mixed = shares @ v / shares.sum(-1, keepdims=True)
    return linear(model, f"{name}_output", mixed.swapaxes(0, 1).reshape(length, -1))


def mlp(model, layer, x):
    name = f"blk.{layer}.ffn"
    up = linear(model, f"{name}_up", x)
    if model.family == "gpt2":
        return linear(model, f"{name}_down", gelu(up))
    gate, up = (
        np.hsplit(up, 2) if model.family == "phi3" else (linear(model, f"{name}_gate", x), up)
    )
    gate = gelu(gate) if model.is_gemma else gate / (1 + np.exp(-gate))
    return linear(model, f"{name}_down", gate * up)


def reference_logits(model, tokens):
    """float32 [tokens, vocabulary]."""
    x = model.weights["token_embd.weight"][list(tokens)].astype(np.float64)
    if model.is_gemma:
        x *= model.config["hidden_size"] ** 0.5
    if model.family == "gpt2":
        x += model.weights["position_embd.weight"][: len(x)]
    for i in range(model.config["num_hidden_layers"]):
        update = attended(model, i, normed(model, f"blk.{i}.attn_norm", x))
        x = x + normed(model, f"blk.{i}.post_attention_norm", update)
        update = mlp(model, i, normed(model, f"blk.{i}.ffn_norm", x))
        x = x + normed(model, f"blk.{i}.post_ffw_norm", update)
    head = "token_embd" if model.config["tie_word_embeddings"] else "output"
    logits = linear(model, head, normed(model, "output_norm", x))
    return capped(logits, model.config.get("final_logit_softcapping")).astype(np.float32)
