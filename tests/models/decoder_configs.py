"""Configs of small language models with every option on, as transformers 4 wrote them."""

LLAMA = {
    "model_type": "llama",
    "vocab_size": 128,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "rms_norm_eps": 0.01,
    "rope_theta": 300.0,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": [3, 5],
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}
QWEN = LLAMA | {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}
GEMMA = LLAMA | {"head_dim": 24, "query_pre_attn_scalar": 11, "sliding_window": 5}
GEMMA3 = GEMMA | {
    "model_type": "gemma3_text",
    "num_hidden_layers": 7,
    "rope_local_base_freq": 40.0,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
GPT2 = {
    "model_type": "gpt2",
    "vocab_size": 128,
    "n_embd": 64,
    "n_layer": 3,
    "n_head": 4,
    "n_positions": 64,
    "layer_norm_epsilon": 0.01,
    "bos_token_id": None,
    "eos_token_id": 3,
}
SIGLIP = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 8,
    "patch_size": 4,
}


def scaled(**scaling):
    return LLAMA | {"rope_scaling": scaling}


def longrope(pairs, **scaling):
    factors = {
        "short_factor": [1 + i / 8 for i in range(pairs)],
        "long_factor": [2.0 + i for i in range(pairs)],
    }
    return scaled(**scaling, **factors) | {
        "model_type": "phi3",
        "original_max_position_embeddings": 16,
    }


CONFIGS = {
    "llama": LLAMA | {"attention_bias": True, "mlp_bias": True, "head_dim": 24},
    "llama-tied": LLAMA | {"tie_word_embeddings": True, "num_key_value_heads": None},
    "llama-gelu": LLAMA | {"hidden_act": "gelu", "num_key_value_heads": 1},
    "llama-unread-options": LLAMA | {"partial_rotary_factor": 0.5, "final_logit_softcapping": 1.0},
    "llama-linear": scaled(type="linear", factor=3.0),
    "llama-dynamic": scaled(type="dynamic", factor=2.0),
    "llama-llama3": scaled(
        rope_type="llama3",
        factor=8.0,
        low_freq_factor=0.5,
        high_freq_factor=4.0,
        original_max_position_embeddings=32,
    ),
    "llama-yarn": scaled(**YARN),
    "llama-yarn-betas": scaled(**YARN, beta_fast=1.0, beta_slow=0.1, attention_factor=1.4),
    "llama-yarn-mscale": scaled(**YARN, mscale=2.0, mscale_all_dim=0.5, truncate=False),
    "smollm3": LLAMA | {"model_type": "smollm3", "num_hidden_layers": 5},
    "smollm3-window": LLAMA
    | {
        "model_type": "smollm3",
        "no_rope_layers": [0, 1],
        "use_sliding_window": True,
        "sliding_window": 5,
    },
    "mistral": LLAMA | {"model_type": "mistral", "sliding_window": 5, "head_dim": 8},
    "mistral-no-window": LLAMA | {"model_type": "mistral", "sliding_window": None},
    "mistral-layer-types": LLAMA
    | {
        "model_type": "mistral",
        "head_dim": 16,
        "sliding_window": 5,
        "layer_types": ["full_attention", "sliding_attention"],
    },
    "qwen2": QWEN | {"model_type": "qwen2", "use_sliding_window": False},
    "qwen2-window": QWEN | {"model_type": "qwen2"},
    "qwen3": LLAMA | {"model_type": "qwen3", "head_dim": 32, "rope_scaling": YARN},
    "qwen3-window": QWEN | {"model_type": "qwen3", "head_dim": 8, "attention_bias": True},
    "gemma2": GEMMA
    | {
        "model_type": "gemma2",
        "num_hidden_layers": 3,
        "attn_logit_softcapping": 2.0,
        "final_logit_softcapping": 3.0,
    },
    "gemma2-defaults": GEMMA | {"model_type": "gemma2", "hidden_act": "relu"},
    "gemma3": GEMMA3 | {"final_logit_softcapping": 3.0},
    "gemma3-pattern": GEMMA3 | {"num_hidden_layers": 3, "sliding_window_pattern": 2},
    "gemma3-multimodal": {
        "model_type": "gemma3",
        "text_config": GEMMA3,
        "vision_config": SIGLIP,
        "mm_tokens_per_image": 4,
        "eos_token_id": [3, 5],
    },
    "phi3": LLAMA | {"model_type": "phi3", "sliding_window": 5},
    "phi3-longrope": longrope(8, type="su"),
    "phi3-longrope-factor": longrope(8, type="longrope", factor=9.0),
    "phi3-partial": longrope(6, type="longrope") | {"partial_rotary_factor": 0.75},
    "gpt2": GPT2,
    "gpt2-by-layer": GPT2 | {"scale_attn_by_inverse_layer_idx": True, "n_inner": 80},
    "gpt2-unscaled": GPT2
    | {"scale_attn_weights": False, "activation_function": "relu", "tie_word_embeddings": False},
}
