"""Writes a random model for each of `CONFIGS` with transformers, and what that computes from it.

Run it with PyTorch's Python. NAME/new is as `save_pretrained` writes it, in shards of 16-bit
floats. NAME/old has the same weights in one float32 file, and the config as it was given.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from decoder_configs import CONFIGS

# LongRoPE's configs change their frequencies after 16 tokens.
PROMPT_LENGTH, GENERATED_LENGTH, LENGTH = 12, 8, 40


def random_model(folder, dtype):
    """Its weights are exact in `dtype`, and so large that each option changes the logits."""
    config = transformers.AutoConfig.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        noise = torch.randn_like(weight)
        if weight.ndim > 1:
            weight.copy_((noise / 8).to(dtype))
        else:
            is_scale = name.endswith("weight") and "gemma" not in config.model_type
            weight.copy_((is_scale + noise / 4).to(dtype))
    return model.eval()


def write(config, folder, dtype):
    (folder / "old").mkdir(parents=True)
    (folder / "old/config.json").write_text(json.dumps(config))
    model = random_model(folder / "old", dtype)

    def logits(tokens):
        return model(torch.tensor(tokens), use_cache=False).logits.numpy()

    tokens = np.random.default_rng(0).integers(128, size=(2, LENGTH)).tolist()
    sequence, steps = tokens[0][:PROMPT_LENGTH], []
    for _ in range(GENERATED_LENGTH):
        steps.append(logits([sequence])[0, -1])
        sequence.append(int(steps[-1].argmax()))
    np.savez(
        folder / "expected.npz",
        tokens=tokens,
        logits=logits(tokens),
        prompt=sequence[:PROMPT_LENGTH],
        prompt_logits=logits([sequence[:PROMPT_LENGTH]])[0],
        steps=steps,
    )
    model.save_pretrained(folder / "old")
    (folder / "old/config.json").write_text(json.dumps(config))
    (folder / "old/generation_config.json").unlink()
    model.to(dtype).save_pretrained(folder / "new", max_shard_size="50KB")


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    for i, (name, config) in enumerate(CONFIGS.items()):
        write(config, Path(sys.argv[1]) / name, [torch.bfloat16, torch.float16][i % 2])
