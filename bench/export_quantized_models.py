"""Writes the quantised models that `make bench` times, and the tokens that PyTorch generates.

ONNX Runtime's own tools quantise them, so that the files suit it at least as well as Sartor.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnx import helper
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

PROMPT = "The best way to learn how a compiler works is"


class Images(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        self.left = list(np.random.default_rng(1).standard_normal((8, 1, 3, 224, 224), np.float32))

    def get_next(self) -> Any:
        return {"image": self.left.pop()} if self.left else None


def write_int8(source: Path, target: Path, ops: list[str] | None = None) -> None:
    types = quantization.QuantType
    quantization.quantize_static(
        source,
        target,
        Images(),
        op_types_to_quantize=ops,
        per_channel=True,
        activation_type=types.QUInt8,
        weight_type=types.QInt8,
    )


def without_gemms(model: onnx.ModelProto) -> onnx.ModelProto:
    """The quantiser takes only a MatMul with an initializer."""
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes = []
    for node in model.graph.node:
        if node.op_type == "Gemm":
            product = f"{node.output[0]} product"
            nodes.append(helper.make_node("MatMul", node.input[:2], [product], node.name))
            nodes.append(helper.make_node("Add", [product, node.input[2]], node.output))
        elif node.op_type == "Transpose" and node.input[0] in weights:
            turned = onnx.numpy_helper.to_array(weights[node.input[0]]).T
            model.graph.initializer.append(onnx.numpy_helper.from_array(turned, node.output[0]))
        else:
            nodes.append(node)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model


def write_int4(source: Path, target: Path, accuracy_level: int) -> None:
    model = without_gemms(onnx.load(source))
    quantizer = MatMulNBitsQuantizer(
        model, block_size=32, is_symmetric=True, accuracy_level=accuracy_level
    )
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def write_tokens(target: Path) -> None:
    name = "openai-community/gpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt")
    tokens = model.generate(**prompt, do_sample=False, max_new_tokens=64)[0].numpy()
    np.savez(target, prompt=tokens[:-64], generated=tokens[-64:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where export_models.py wrote the models")
    folder: Path = parser.parse_args().folder
    for name in ["resnet50", "mobilenetv2"]:
        write_int8(folder / f"{name}-dynamo.onnx", folder / f"{name}-int8.onnx")
    # ONNX Runtime advises static ranges for CNNs, and dynamic ones for transformers.
    for name in ["densenet121", "efficientnet-b0"]:
        write_int8(folder / f"{name}.onnx", folder / f"{name}-int8.onnx")
    # With its norms quantised too, ONNX Runtime cannot load it in the mode that avoids saturation.
    write_int8(folder / "convnext.onnx", folder / "convnext-int8.onnx", ["Conv", "Gemm"])
    for name in ["swin", "wav2vec2"]:
        quantization.quantize_dynamic(
            folder / f"{name}.onnx", folder / f"{name}-int8.onnx", ["MatMul"], per_channel=True
        )
    published = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    shutil.copyfile(published, folder / "minilm-int8.onnx")
    write_int4(folder / "gpt2.onnx", folder / "gpt2-int4.onnx", 1)
    write_int4(folder / "gpt2.onnx", folder / "gpt2-int4-int8.onnx", 4)
    write_tokens(folder / "gpt2-tokens.npz")


if __name__ == "__main__":
    main()
