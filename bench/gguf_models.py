"""Writes the GGUF files of generation.py: SmolLM2-135M-Instruct, and a random model of 1B."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Format
from huggingface_hub import snapshot_download
from llama_cpp_tools import LlamaCpp
from numpy.typing import NDArray

Config = Mapping[str, Any]
Tensors = dict[str, tuple[NDArray[Any], Format | None]]

LLAMA_1B = {
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000,
}
# For each format, the offsets of a block's float16 scales, and the values of those that give
# weights of about 0.02 around 0.
BLOCK_SCALES = {
    Format.Q4_0: {0: 4e-3},
    Format.Q8_0: {0: 2.5e-4},
    Format.Q4_K: {0: 8e-5, 2: 6e-4},
    Format.Q6_K: {208: 1.5e-5},
}


def smollm2_folder() -> Path:
    patterns = ["*.json", "*.safetensors"]
    return Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns))


def write_llama(
    path: Path, config: Config, tensors: Tensors, tokens: list[str], merges: list[str], pre: str
) -> None:
    """Token 1 is BOS and token 2 is EOS."""
    unfinished = path.with_suffix(".partial")
    writer = gguf.GGUFWriter(unfinished, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(tokens)
    control, normal = gguf.TokenType.CONTROL, gguf.TokenType.NORMAL
    writer.add_token_types([control if token.startswith("<|") else normal for token in tokens])
    writer.add_token_merges(merges)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_add_bos_token(False)
    for name, (array, block_format) in tensors.items():
        writer.add_tensor(name, array, raw_dtype=block_format)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(path)


def bfloat16_tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """The tensors of a safetensors file, widened to float32."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        values = np.fromfile(file, np.uint16)
    header.pop("__metadata__", None)
    for name, entry in header.items():
        first, end = (offset // 2 for offset in entry["data_offsets"])
        bits = values[first:end].astype(np.uint32) << 16
        yield name, bits.view(np.float32).reshape(entry["shape"])


def write_float_smollm2(path: Path) -> None:
    folder = smollm2_folder()
    config = json.loads((folder / "config.json").read_text())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    tensors: Tensors = {}
    for name, array in bfloat16_tensors(folder / "model.safetensors"):
        is_rotated = "q_proj" in name or "k_proj" in name
        # GGUF's RoPE pairs neighbours, and not halves.
        rows = (
            array.reshape(-1, 2, half_head, array.shape[1]).swapaxes(1, 2) if is_rotated else array
        )
        tensors[f"{names[name.removesuffix('.weight')]}.weight"] = (rows.reshape(array.shape), None)
    bpe = json.loads((folder / "tokenizer.json").read_text())["model"]
    tokens = sorted(bpe["vocab"], key=bpe["vocab"].get)
    write_llama(path, config, tensors, tokens, bpe["merges"], "smollm")


def made_up_vocabulary(size: int) -> tuple[list[str], list[str]]:
    """Byte-level tokens and merges. As in Llama 3, there are about two merges for each token."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [f"<|control_{i}|>" for i in range(256)]
    tokens += map(chr, [*printable, *range(256, 512 - len(printable))])
    words = (
        "".join(letters)
        for n in itertools.count(2)
        for letters in itertools.product(*["etaoins"] * n)
    )
    tokens += itertools.islice(words, size - len(tokens))
    merges = [
        f"{word[:cut]} {word[cut:]}" for word in tokens[512:] for cut in range(1, len(word))[:2]
    ]
    return tokens, merges


def matrices_of_1b(mix: str) -> Iterator[tuple[str, int, int, Format]]:
    """Each matrix's name, rows and columns, and the format that llama-quantize would give it."""
    width, hidden = int(LLAMA_1B["hidden_size"]), int(LLAMA_1B["intermediate_size"])
    keys = int(width * LLAMA_1B["num_key_value_heads"] // LLAMA_1B["num_attention_heads"])
    usual = Format[mix.removesuffix("_M")]
    yield "token_embd", int(LLAMA_1B["vocab_size"]), width, usual if mix == "Q8_0" else Format.Q6_K
    for layer in range(int(LLAMA_1B["num_hidden_layers"])):
        is_wider = mix == "Q4_K_M" and layer in (0, 1, 4, 7, 10, 13, 14, 15)
        sensitive = Format.Q6_K if is_wider else usual
        yield f"blk.{layer}.attn_q", width, width, usual
        yield f"blk.{layer}.attn_k", keys, width, usual
        yield f"blk.{layer}.attn_v", keys, width, sensitive
        yield f"blk.{layer}.attn_output", width, width, usual
        yield f"blk.{layer}.ffn_gate", hidden, width, usual
        yield f"blk.{layer}.ffn_up", hidden, width, usual
        yield f"blk.{layer}.ffn_down", width, hidden, sensitive


def write_random_1b(path: Path, mix: str) -> None:
    random = np.random.default_rng(0)
    norms = ["output_norm"]
    for layer in range(int(LLAMA_1B["num_hidden_layers"])):
        norms += [f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"]
    ones = np.ones(int(LLAMA_1B["hidden_size"]), np.float32)
    tensors: Tensors = {f"{name}.weight": (ones, None) for name in norms}
    for name, rows, columns, block_format in matrices_of_1b(mix):
        length, size = gguf.GGML_QUANT_SIZES[block_format]
        shape = (rows * columns // length, size)
        blocks = (
            random.bit_generator.random_raw(math.prod(shape) // 8).view(np.uint8).reshape(shape)
        )
        factors = random.uniform(0.5, 1.5, (len(blocks), 1))
        if block_format == Format.Q4_0:  # Its values lie around -0.5.
            factors[::2] *= -1
        for offset, scale in BLOCK_SCALES[block_format].items():
            blocks[:, offset : offset + 2] = (factors * scale).astype(np.float16).view(np.uint8)
        tensors[f"{name}.weight"] = (blocks.reshape(rows, -1), block_format)
    vocabulary = made_up_vocabulary(int(LLAMA_1B["vocab_size"]))
    write_llama(path, LLAMA_1B, tensors, *vocabulary, "llama-bpe")


def gguf_file(folder: Path, model: str, mix: str, llama_cpp: LlamaCpp) -> Path:
    """Writes the file unless it is there. `model` is 135M or 1B, and only the first has F32."""
    path = folder / f"{model}-{mix}.gguf"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    if model == "1B":
        write_random_1b(path, mix)
    elif mix == "F32":
        write_float_smollm2(path)
    else:
        llama_cpp.quantize(gguf_file(folder, model, "F32", llama_cpp), path, mix)
    return path
