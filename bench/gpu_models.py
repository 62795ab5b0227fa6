"""The models of the GPU benchmark, in plain PyTorch, with weights from a seed.

Each weight repeats a short random run, so that packages of them compress well. That changes no
time on a GPU. Batch norm is left out, as folding it into a convolution does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

PERIOD = 1021
TOKENS = CACHED = 128
BATCHES = [1, 32]
DTYPES = ["float32", "float16"]


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, body: Any, shortcut: Any = None) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut or nn.Identity()

    def forward(self, x: Any) -> Any:
        return self.body(x) + self.shortcut(x)


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> Any:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups)


def classifier(layers: list[Any], width: int) -> Any:
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000))


def resnet18() -> Any:
    layers, width = [conv(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for wider in [64, 64, 128, 128, 256, 256, 512, 512]:
        stride = wider // width
        body = nn.Sequential(conv(width, wider, 3, stride), nn.ReLU(), conv(wider, wider, 3))
        layers += [Residual(body, conv(width, wider, 1, 2) if stride > 1 else None), nn.ReLU()]
        width = wider
    return classifier(layers, width)


def mobilenetv2() -> Any:
    layers, width = [conv(3, 32, 3, 2), nn.ReLU6()], 32
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for outputs, blocks, first_stride in stages:
        for stride in [first_stride] + [1] * (blocks - 1):
            inner = width if outputs == 16 else width * 6
            expansion = [conv(width, inner, 1), nn.ReLU6()] if inner > width else []
            body = nn.Sequential(
                *expansion,
                conv(inner, inner, 3, stride, inner),
                nn.ReLU6(),
                conv(inner, outputs, 1),
            )
            layers.append(Residual(body) if outputs == width else body)
            width = outputs
    return classifier([*layers, conv(width, 1280, 1), nn.ReLU6()], 1280)


class SelfAttention(nn.Module):  # type: ignore[misc]
    """Of 12 heads. A decoder's has a cache, which stays on the device."""

    def __init__(self, width: int, has_cache: bool) -> None:
        super().__init__()
        self.projection, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        shape = max(BATCHES), 12, CACHED, width // 12
        self.cache = nn.ParameterList([torch.empty(shape) for _ in range(2 * has_cache)])

    def forward(self, x: Any) -> Any:
        length, width = int(x.shape[1]), self.mix.in_features
        parts = self.projection(x).split(width, -1)
        query, *pairs = (
            part.reshape(-1, length, 12, width // 12).transpose(1, 2) for part in parts
        )
        for i, past in enumerate(self.cache):
            pairs[i] = torch.cat([past[: x.shape[0]], pairs[i]], 2)
        heads = functional.scaled_dot_product_attention(query, *pairs)
        return self.mix(heads.transpose(1, 2).reshape(-1, length, width))


def transformer(width: int, depth: int, norm_first: bool, has_cache: bool = False) -> list[Any]:
    layers: list[Any] = []
    for _ in range(depth):
        activation = nn.GELU("tanh" if has_cache else "none")
        mlp = nn.Sequential(nn.Linear(width, 4 * width), activation, nn.Linear(4 * width, width))
        for body in [SelfAttention(width, has_cache), mlp]:
            norm = nn.LayerNorm(width)
            layers += (
                [Residual(nn.Sequential(norm, body))] if norm_first else [Residual(body), norm]
            )
    return layers


class Positions(nn.Module):  # type: ignore[misc]
    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.empty(length, width))

    def forward(self, x: Any) -> Any:
        return x + self.table


class VisionTransformer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, 768, 16, 16)
        self.token = nn.Parameter(torch.empty(1, 1, 768))
        self.body = nn.Sequential(Positions(197, 768), *transformer(768, 12, norm_first=True))
        self.head = nn.Sequential(nn.LayerNorm(768), nn.Linear(768, 1000))

    def forward(self, image: Any) -> Any:
        patches = self.patches(image).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.token.expand(image.shape[0], 1, 768), patches], 1)
        return self.head(self.body(tokens)[:, 0])


def minilm() -> Any:
    start = [nn.Embedding(30522, 384), Positions(TOKENS, 384), nn.LayerNorm(384)]
    return nn.Sequential(*start, *transformer(384, 6, norm_first=False))


def gpt2_step() -> Any:
    layers = transformer(768, 12, norm_first=True, has_cache=True)
    end = [nn.LayerNorm(768), nn.Linear(768, 50257, bias=False)]
    return nn.Sequential(nn.Embedding(50257, 768), Positions(1, 768), *layers, *end)


@dataclass
class Model:
    build: Callable[[], Any]
    tokens: int = 0
    """Of each sequence; 0 for a model of images."""

    def seeded(self, dtype: str) -> Any:
        with torch.device("meta"):
            module = self.build().to(getattr(torch, dtype))
        module, random = module.to_empty(device="cpu"), np.random.default_rng(0)
        for layer in module.modules():
            for name, weight in layer.named_parameters(recurse=False):
                run = random.standard_normal(PERIOD) * 0.1
                if name == "weight" and isinstance(layer, nn.LayerNorm):
                    run += 1
                elif name == "weight" and not isinstance(layer, nn.Embedding):
                    run *= 10 / weight[0].numel() ** 0.5
                weight.data = torch.from_numpy(np.resize(run.astype(dtype), weight.shape))
        return module.eval().requires_grad_(False)

    def example(self, batch: int, dtype: str) -> Any:
        random = np.random.default_rng(batch)
        if self.tokens:
            return torch.from_numpy(random.integers(0, 30000, (batch, self.tokens)))
        return torch.from_numpy(random.standard_normal((batch, 3, 224, 224)).astype(dtype))


MODELS = {
    "resnet18": Model(resnet18),
    "mobilenetv2": Model(mobilenetv2),
    "minilm": Model(minilm, TOKENS),
    "vit-b16": Model(VisionTransformer),
    "gpt2-step": Model(gpt2_step, 1),
}
