"""The PyTorch models that `export_models.py` writes as ONNX."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import timm
import torch
import torchvision
import transformers

Tensors = dict[str, torch.Tensor]


@dataclass
class Export:
    module: Any
    inputs: Tensors
    dynamo: bool = False
    symbols: dict[str, dict[int, str]] = field(default_factory=dict)
    """For each input, the names of the axes that may change."""


class Wrapped(torch.nn.Module):  # type: ignore[misc]
    """Gives a model positional inputs and plain outputs."""

    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(self.model, *inputs)


def perturbed(model: Any, shape: tuple[int, ...]) -> Any:
    """Random weights, with batch norms that do something: zeros and ones hide faults."""
    norms = [m for m in model.modules() if isinstance(m, torch.nn.modules.batchnorm._BatchNorm)]
    model.eval()
    for norm in norms:
        torch.nn.init.uniform_(norm.weight, 0.6, 1.4)
        torch.nn.init.normal_(norm.bias, std=0.3)
        norm.train().momentum = None
    for module in model.modules():
        if isinstance(module, torch.nn.Linear) and module.bias is not None:
            torch.nn.init.normal_(module.bias, std=0.1)
    # Measured statistics keep the activations of every layer at a realistic scale.
    if norms:
        with torch.no_grad():
            model(torch.randn(4, *shape[1:]))
    return model


def classifier(model: Any, dynamo: bool = False) -> Export:
    return Export(model, {"image": torch.randn(1, 3, 224, 224)}, dynamo)


def random_vision(model: Any, *shape: int, call: Any = None, dynamo: bool = False) -> Export:
    shape = shape or (1, 3, 224, 224)
    module = perturbed(Wrapped(model, call) if call else model, shape)
    return Export(module, {"image": torch.randn(shape)}, dynamo)


def pretrained(name: str, kind: str = "AutoModel", **options: Any) -> Any:
    return getattr(transformers, kind).from_pretrained(name, dtype=torch.float32, **options)


def tokens(*shape: int) -> torch.Tensor:
    return torch.randint(5, 1000, shape)


def text_encoder(model: Any) -> Export:
    ids = tokens(2, 9)
    return Export(
        Wrapped(model, lambda m, ids, mask: m(ids, attention_mask=mask).last_hidden_state),
        {"input_ids": ids, "attention_mask": torch.ones_like(ids)},
        dynamo=True,
        symbols={name: {0: "batch", 1: "length"} for name in ["input_ids", "attention_mask"]},
    )


def image_model(model: Any, *outputs: str, size: int = 224) -> Export:
    module = Wrapped(model, lambda m, image: tuple(map(m(image).__getitem__, outputs)))
    return Export(module, {"image": torch.randn(1, 3, size, size)}, dynamo=True)


def cached_decoder(model: Any, layers: int, heads: int) -> Export:
    """Takes new tokens and the keys and values so far, and gives logits and the longer cache."""

    def step(model: Any, ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer in range(layers):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(ids, past_key_values=cache, use_cache=True).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    past = {
        f"past_{kind}_{layer}": torch.randn(1, heads, 7, 64)
        for layer in range(layers)
        for kind in ["key", "value"]
    }
    symbols = {"input_ids": {1: "length"}} | {name: {2: "past"} for name in past}
    return Export(Wrapped(model, step), {"input_ids": tokens(1, 3)} | past, True, symbols)


def whisper_encoder() -> Export:
    module = Wrapped(pretrained("openai/whisper-tiny").encoder, lambda m, x: m(x).last_hidden_state)
    return Export(module, {"features": torch.randn(1, 80, 3000)}, dynamo=True)


def whisper_decoder() -> Export:
    def decode(model: Any, ids: torch.Tensor, audio: torch.Tensor) -> Any:
        return model(decoder_input_ids=ids, encoder_outputs=(audio,), use_cache=False).logits

    model = pretrained("openai/whisper-tiny", "WhisperForConditionalGeneration")
    inputs = {"input_ids": tokens(1, 5), "audio": torch.randn(1, 1500, 384)}
    return Export(Wrapped(model, decode), inputs, True, {"input_ids": {1: "length"}})


def wav2vec2() -> Export:
    model = pretrained("facebook/wav2vec2-base-960h", "AutoModelForCTC")
    module = Wrapped(model, lambda m, audio: m(audio).logits)
    return Export(module, {"audio": torch.randn(1, 8000)}, symbols={"audio": {1: "samples"}})


def raft() -> Export:
    def flow(model: Any, image: torch.Tensor) -> Any:
        return model(image, image.roll(2, -1), num_flow_updates=2)[-1]

    return random_vision(torchvision.models.optical_flow.raft_small(), 1, 3, 128, 128, call=flow)


def mask_rcnn() -> Export:
    """Top k, non-max suppression, RoiAlign and loops, with sizes that depend on data."""
    backbone = torchvision.models.mobilenet_v2().features[:7]
    backbone.out_channels = 32
    model = torchvision.models.detection.MaskRCNN(
        perturbed(backbone, (1, 3, 128, 128)),
        num_classes=4,
        min_size=128,
        max_size=160,
        rpn_anchor_generator=torchvision.models.detection.rpn.AnchorGenerator(((16, 32, 64),)),
        rpn_post_nms_top_n_test=30,
        box_detections_per_img=8,
    )
    module = Wrapped(model, lambda m, image: tuple(m([image])[0].values()))
    return Export(module, {"image": torch.rand(3, 128, 150)})


def lstm_tagger() -> Export:
    layers = [torch.nn.LSTM(24, 40, 2, bidirectional=True), torch.nn.GRU(80, 17)]
    module = Wrapped(torch.nn.ModuleList(layers), lambda m, x: m[1](m[0](x)[0]))
    return Export(module, {"x": torch.randn(11, 1, 24)}, symbols={"x": {0: "length"}})


def timm_classifier(name: str, dynamo: bool) -> Export:
    return classifier(timm.create_model(name, pretrained=True), dynamo)


vision = torchvision.models
ARCHITECTURES: dict[str, Callable[[], Export]] = {
    "resnet18-torchscript": lambda: timm_classifier("resnet18.a1_in1k", False),
    "resnet18-dynamo": lambda: timm_classifier("resnet18.a1_in1k", True),
    "resnet50-torchscript": lambda: timm_classifier("resnet50.a1_in1k", False),
    "resnet50-dynamo": lambda: timm_classifier("resnet50.a1_in1k", True),
    "mobilenetv2-torchscript": lambda: random_vision(vision.mobilenet_v2()),
    "mobilenetv2-dynamo": lambda: random_vision(vision.mobilenet_v2(), dynamo=True),
    "bert-base": lambda: text_encoder(pretrained("google-bert/bert-base-uncased")),
    "vit-b16": lambda: image_model(
        pretrained("google/vit-base-patch16-224", "AutoModelForImageClassification"), "logits"
    ),
    "whisper-tiny-encoder": whisper_encoder,
    "whisper-tiny-decoder": whisper_decoder,
    "gpt2": lambda: cached_decoder(
        pretrained("openai-community/gpt2", "AutoModelForCausalLM"), 12, 12
    ),
    "smollm2": lambda: cached_decoder(
        pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM"), 30, 3
    ),
    "detr": lambda: image_model(
        pretrained("facebook/detr-resnet-50", "AutoModelForObjectDetection"),
        "logits",
        "pred_boxes",
        size=320,
    ),
    "t5-encoder": lambda: text_encoder(
        pretrained("google-t5/t5-small", "T5EncoderModel", attn_implementation="eager")
    ),
    "dinov2": lambda: image_model(pretrained("facebook/dinov2-small"), "last_hidden_state"),
    "wav2vec2": wav2vec2,
    "densenet121": lambda: random_vision(vision.densenet121()),
    "shufflenetv2": lambda: random_vision(vision.shufflenet_v2_x1_0()),
    "efficientnet-b0": lambda: random_vision(vision.efficientnet_b0()),
    "convnext": lambda: random_vision(timm.create_model("convnext_atto", ls_init_value=0.5)),
    "swin": lambda: random_vision(vision.swin_t()),
    "mobilevit": lambda: random_vision(timm.create_model("mobilevit_xxs"), 1, 3, 256, 256),
    "deeplabv3": lambda: random_vision(
        vision.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None),
        call=lambda model, image: model(image)["out"],
    ),
    "r3d18": lambda: random_vision(vision.video.r3d_18(), 1, 3, 8, 56, 56),
    "raft": raft,
    "mask-rcnn": mask_rcnn,
    "lstm-tagger": lstm_tagger,
}


def batch_of_8(name: str) -> Export:
    export = ARCHITECTURES[name]()
    return replace(export, inputs={n: torch.cat([x] * 8) for n, x in export.inputs.items()})


BATCHED = ["resnet18-dynamo", "resnet50-dynamo", "mobilenetv2-dynamo"]
BATCHED += ["vit-b16", "whisper-tiny-encoder", "gpt2"]
ARCHITECTURES |= {f"{n.removesuffix('-dynamo')}-batch8": partial(batch_of_8, n) for n in BATCHED}
