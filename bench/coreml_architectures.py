"""The PyTorch models that `export_coreml_models.py` converts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torchvision
import transformers
from architectures import Tensors, Wrapped, perturbed, tokens

CONTEXT = 256


@dataclass
class Conversion:
    module: Any
    runs: list[Tensors]
    """Inputs, in the order in which a model with state takes them. The last are timed."""
    limits: dict[str, dict[int, int]] = field(default_factory=dict)
    """For each input, the largest size of each axis that may change."""
    states: list[str] = field(default_factory=list)
    twin: tuple[Any, Tensors, dict[str, dict[int, str]]] | None = None
    """What ONNX gets in place of a model with state, with its inputs and their symbols."""


def vision(model: Any) -> Conversion:
    shape = (1, 3, 224, 224)
    return Conversion(perturbed(model, shape), [{"image": torch.randn(shape)}])


def bert() -> Conversion:
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    runs = []
    for length in [7, 40, 128]:
        mask = (torch.arange(length) < length - 2).int()[None]
        runs.append({"input_ids": tokens(1, length).int(), "attention_mask": mask})
    module = Wrapped(model, lambda m, ids, mask: m(ids, attention_mask=mask, return_dict=False)[0])
    return Conversion(module, runs, {name: {1: 512} for name in runs[0]})


class Tagger(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(128, 256, 2, batch_first=True, bidirectional=True)
        self.head = torch.nn.Linear(512, 32)

    def forward(self, features: torch.Tensor) -> Any:
        return self.head(self.lstm(features)[0])


def lstm() -> Conversion:
    runs = [{"features": torch.randn(1, length, 128)} for length in [3, 64]]
    return Conversion(Tagger(), runs, {"features": {1: 512}})


Remember = Callable[[int, torch.Tensor, torch.Tensor], tuple[torch.Tensor, torch.Tensor]]


def decode(model: Any, ids: torch.Tensor, mask: torch.Tensor, remember: Remember) -> Any:
    """GPT-2's logits. The mask has a column for each position so far, the new ones included."""
    body, length, end = model.transformer, ids.shape[1], mask.shape[-1]
    x = body.wte(ids) + body.wpe(torch.arange(end - length, end))
    for layer, block in enumerate(body.h):
        parts = block.attn.c_attn(block.ln_1(x)).split(768, dim=2)
        query, key, value = (part.view(1, -1, 12, 64).transpose(1, 2) for part in parts)
        keys, values = remember(layer, key, value)
        mixed = torch.nn.functional.scaled_dot_product_attention(query, keys, values, mask)
        x = x + block.attn.c_proj(mixed.transpose(1, 2).reshape(1, -1, 768))
        x = x + block.mlp(block.ln_2(x))
    return model.lm_head(body.ln_f(x))


class StatefulDecoder(torch.nn.Module):  # type: ignore[misc]
    """Two states hold the keys and the values of all layers, as in Apple's own examples."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        for name in ["keys", "values"]:
            self.register_buffer(name, torch.zeros(len(model.transformer.h), 1, 12, CONTEXT, 64))

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> Any:
        end = mask.shape[-1]
        start = end - ids.shape[1]

        def remember(layer: int, key: torch.Tensor, value: torch.Tensor) -> Any:
            self.keys[layer, :, :, start:end] = key
            self.values[layer, :, :, start:end] = value
            return self.keys[layer, :, :, :end], self.values[layer, :, :, :end]

        return decode(self.model, ids, mask, remember)


def decode_with_past(model: Any, ids: torch.Tensor, mask: torch.Tensor, *past: torch.Tensor) -> Any:
    present: list[torch.Tensor] = []

    def remember(layer: int, *new: torch.Tensor) -> Any:
        present.extend(torch.cat([past[2 * layer + i], new[i]], 2) for i in range(2))
        return present[-2], present[-1]

    return decode(model, ids, mask, remember), *present


def decoder() -> Conversion:
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    runs, end = [], 0
    for length in [5, 1, 1, 120, 1]:
        end += length
        mask = torch.full((1, 1, length, end), -1e4).triu(end - length + 1)
        runs.append({"input_ids": tokens(1, length).int(), "causal_mask": mask})
    limits = {"input_ids": {1: CONTEXT}, "causal_mask": {2: CONTEXT, 3: CONTEXT}}
    past = {f"past_{i}": torch.randn(1, 12, end - 1, 64) for i in range(12)}
    symbols = {"input_ids": {1: "length"}, "causal_mask": {2: "length", 3: "end"}}
    symbols |= {name: {2: "past"} for name in past}
    twin = (Wrapped(model, decode_with_past), runs[-1] | past, symbols)
    return Conversion(StatefulDecoder(model), runs, limits, ["keys", "values"], twin)


CONVERSIONS: dict[str, Callable[[], Conversion]] = {
    "resnet18": lambda: vision(torchvision.models.resnet18()),
    "mobilenetv2": lambda: vision(torchvision.models.mobilenet_v2()),
    "bert": bert,
    "lstm": lstm,
    "decoder": decoder,
}
