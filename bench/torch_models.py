"""The PyTorch modules, with random weights, that `compare_torch.py` and tests/torch use."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import timm
import torch
import torchvision
import transformers
from architectures import perturbed


@dataclass
class Example:
    module: Any
    inputs: dict[str, Any]
    """By the names of `forward`'s parameters."""


def _initialised(module: Any, shape: tuple[int, ...] = ()) -> Any:
    """Heads and layer scales that start at or near zero would hide the layers before them."""
    zeros = [parameter for parameter in module.parameters() if parameter.abs().max() < 1e-4]
    perturbed(module, shape)
    # They stay small, as after training. Residual branches at full scale would make a deep model so
    # ill-conditioned that float32 itself is far from float64.
    for parameter in zeros:
        torch.nn.init.normal_(parameter, std=0.1)
    return module.eval()


def _image_model(module: Any, size: int) -> Example:
    shape = (1, 3, size, size)
    name = next(iter(inspect.signature(module.forward).parameters))
    return Example(_initialised(module, shape), {name: torch.randn(shape)})


def vision(name: str, size: int = 224, **options: Any) -> Callable[[], Example]:
    return lambda: _image_model(torchvision.models.get_model(name, **options), size)


def from_timm(name: str, size: int = 224) -> Callable[[], Example]:
    return lambda: _image_model(timm.create_model(name), size)


def tokens(length: int = 128) -> dict[str, Any]:
    """Token ids, of which the last few are padding."""
    mask = (torch.arange(length) < length - 5).long()[None]
    return {"input_ids": torch.randint(3, 1000, (1, length)), "attention_mask": mask}


def transformer(
    name: str, inputs: Callable[[], dict[str, Any]] = tokens, **options: Any
) -> Callable[[], Example]:
    def make() -> Example:
        kind = getattr(transformers, name)
        config = kind.config_class(use_cache=False, **options)
        return Example(_initialised(kind(config)), inputs())

    return make


def _layers(width: int, count: int = 6, **options: Any) -> dict[str, Any]:
    sizes = {"hidden_size": width, "num_hidden_layers": count, "intermediate_size": 4 * width}
    return sizes | {"num_attention_heads": width // 64} | options


_DECODER = _layers(512, vocab_size=8000, num_key_value_heads=2)

TUNED = {
    "ResNet-18": vision("resnet18"),
    "ResNeXt-50": vision("resnext50_32x4d"),
    "MobileNetV2": vision("mobilenet_v2"),
    "MobileNetV3": vision("mobilenet_v3_large"),
    "EfficientNet-B0": vision("efficientnet_b0"),
    "DenseNet-121": vision("densenet121"),
    "ConvNeXt-T": vision("convnext_tiny"),
    "ViT-B/32": vision("vit_b_32"),
    "Swin-T": vision("swin_t"),
    "LR-ASPP": vision("lraspp_mobilenet_v3_large", weights_backbone=None),
    "DeiT-Ti": from_timm("deit_tiny_patch16_224"),
    "MLP-Mixer-S": from_timm("mixer_s32_224"),
    "RegNetY-800MF": from_timm("regnety_008"),
    "MobileViT-XS": from_timm("mobilevit_xs", 256),
    "BERT": transformer("BertModel", **_layers(384)),
    "GPT-2": transformer("GPT2LMHeadModel", n_layer=4),
    "Llama": transformer("LlamaForCausalLM", **_DECODER),
    "T5": transformer("T5Model", lambda: tokens() | {"decoder_input_ids": tokens(32)["input_ids"]}),
    "Whisper": transformer(
        "WhisperModel",
        lambda: {
            "input_features": torch.randn(1, 80, 3000),
            "decoder_input_ids": tokens(16)["input_ids"],
        },
    ),
    "CLIP text": transformer("CLIPTextModel", lambda: tokens(77), **_layers(512)),
}

# No rule and no kernel is written or tuned with an eye on these.
HELD_OUT = {
    "ShuffleNetV2": vision("shufflenet_v2_x1_0"),
    "GoogLeNet": vision("googlenet", aux_logits=False, init_weights=True),
    "MaxViT-T": vision("maxvit_t"),
    "GhostNet": from_timm("ghostnet_100"),
    "LeViT-128": from_timm("levit_128"),
    "PoolFormer-S12": from_timm("poolformer_s12"),
    "XCiT-T12": from_timm("xcit_tiny_12_p16_224"),
    "DeBERTa-v2": transformer(
        "DebertaV2Model",
        **_layers(384, vocab_size=8000, relative_attention=True, pos_att_type=["p2c", "c2p"]),
    ),
    "Gemma 2": transformer("Gemma2ForCausalLM", **_DECODER, head_dim=64, sliding_window=64),
    "Wav2Vec2": transformer(
        "Wav2Vec2Model", lambda: {"input_values": torch.randn(1, 32000)}, **_layers(384)
    ),
}


def example(name: str) -> Example:
    torch.manual_seed(0)
    return (TUNED | HELD_OUT)[name]()
