"""Compiled Core ML models, which only a Mac can make, as their text."""

import json
import struct

import numpy as np

WEIGHTS = np.arange(12, dtype=np.float16).reshape(4, 3) / 8
WEIGHT_FILE = struct.pack("<II56xIIQQ40x", 1, 2, 0xDEADBEEF, 1, 24, 128) + WEIGHTS.tobytes()

CLASSIFIER = """program(1.3)
[buildInfo = dict<string, string>({{"coremlc-version", "3500.32.1"}})]
{
  func main<ios18>(tensor<fp16, [?, 3]> x)
      [FlexibleShapeInformation = tuple<tuple<string, dict<string, tensor<int32, [?]>>>,
          tuple<string, dict<string, list<tensor<int32, [2]>, ?>>>>(
          (("DefaultShapes", {{"x", [1, 3]}}), ("RangeDims", {{"x", [[1, 5], [3, 3]]}})))] {
    tensor<fp16, [4, 3]> w = const()[name = string("w"), val = tensor<fp16, [4, 3]>(
        BLOBFILE(path = string("@model_path/weights/weight.bin"), offset = uint64(64)))];
    tensor<fp16, [?, 4]> scores = linear(
        bias = tensor<fp16, [4]>([0x1.8p+1, -0x1p-1, 0x0p+0, -0x1p+4]), weight = w, x = x)
        [name = string("a \\"name\\"")];
  } -> (scores);
}
"""
BIAS = np.float16([3, -0.5, 0, -16])
METADATA = json.dumps(
    [
        {
            "inputSchema": [{"name": "x", "type": "MultiArray", "dataType": "Float16"}],
            "outputSchema": [
                {"name": "best", "type": "String"},
                {"name": "all", "type": "Dictionary"},
            ],
            "classLabels": ["a", "b", "c", "d"],
        }
    ]
)

LOOP = """program(1.0)
{
  func main<ios15>(tensor<fp32, [2]> x) {
    tensor<int32, []> zero = const()[val = tensor<int32, []>(0)];
    tensor<int32, []> count, tensor<fp32, [2]> y = while_loop(loop_vars = (zero, x))
      (tensor<int32, []> i, tensor<fp32, [2]> unused) {
        tensor<bool, []> more = less(x = i, y = tensor<int32, []>(3));
      } -> (more)
      (tensor<int32, []> j, tensor<fp32, [2]> z) {
        tensor<int32, []> next = add(x = j, y = tensor<int32, []>(1));
        tensor<fp32, [2]> product = mul(x = z, y = x);
      } -> (next, product);
  } -> (y);
}
"""
CLASSIFIER_FILES = {
    "model.mil": CLASSIFIER.encode(),
    "metadata.json": METADATA.encode(),
    "weights/weight.bin": WEIGHT_FILE,
}
