"""Makes small files for each fuzzer to start from, and runs it.

The corpus grows beside the fuzzers from run to run. An input that fails is kept there too, and
giving it to its fuzzer as the only argument repeats the failure.
"""

import argparse
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import gguf
import mil_texts
import numpy as np
import pt2_files
import tosa_text
from array_formats import npy_bytes, safetensors_bytes, zip_bytes
from decoder_files import FAMILIES, Decoder, write_gguf
from mil_programs import convert, ct, mb, state, tensor, types
from onnx import TensorProto, helper, numpy_helper

import sartor

GRID = np.arange(6).reshape(2, 3)
ARRAYS = {name: GRID.astype(name) for name in ["bool", "uint8", "int64", "float16", "float32"]}
ARRAYS |= {"scalar": np.array(1.5), "empty": np.zeros((0, 2), "int16")}
# An exported program is long even for a small module.
MAX_LENGTHS = {"pt2": 32768}
NEXT_FILE = b"<next file>"
TYPES = [
    "bool[]",
    'float32[batch, 784, "a \\"b\\x0a"]',
    "int64[(height + 1) / 2 * 3 - w % 4, -n]",
    "uint8[min(a, 5), max(a - b, 0) / c, broadcast(a, b)]",
    "list<float16[-1, 4]>",
    "optional<int8[*]>",
]


def npy_seeds():
    arrays = [*ARRAYS.values(), GRID.T, GRID.astype(">f4"), GRID.astype(">c8")]
    return [npy_bytes(array, (i % 3 + 1, 0)) for i, array in enumerate(arrays)]


def npz_seeds():
    return [
        zip_bytes({"a.npy": content, "ü.npy": npy_bytes(GRID)}, method)
        for content in npy_seeds()[::4]
        for method in [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]
    ]


def onnx_tensors():
    """Each element type, both listed and raw."""
    for number in sorted(helper.get_all_tensor_dtypes() - {TensorProto.STRING}):
        array = (GRID % 2 + 1).astype(helper.tensor_dtype_to_np_dtype(number))
        yield helper.make_tensor("listed", number, array.shape, array.flatten())
        yield numpy_helper.from_array(array, "raw")


def onnx_model():
    weight = numpy_helper.from_array(ARRAYS["float32"], "w")
    external = TensorProto(name="far", data_type=1, data_location=TensorProto.EXTERNAL)
    external.external_data.add(key="location", value="data")
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, None])
    items = helper.make_tensor_sequence_value_info("items", TensorProto.INT64, None)
    maybe = helper.make_value_info("maybe", helper.make_optional_type_proto(items.type))
    inner = helper.make_graph([helper.make_node("Constant", [], ["c"], value=weight)], "", [], [x])
    attributes = {"a": 1, "b": 0.5, "c": "text", "d": [1, -2], "e": [0.5], "f": ["a"], "g": inner}
    nodes = [helper.make_node("Op", ["x", ""], ["y"], "name", domain="d", **attributes)]
    graph = helper.make_graph(nodes, "", [x, items, maybe], [x], [weight, external])
    values, places = (numpy_helper.from_array(np.array(a), "s") for a in ([1.5], [4]))
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    opsets = [helper.make_opsetid("", 20)]
    function = helper.make_function("d", "Op", ["x"], ["y"], inner.node, opsets, ["a"])
    return helper.make_model(graph, opset_imports=opsets, functions=[function])


def tosa_seeds():
    """Several kinds of attributes, packed constants, bodies and a variable."""
    texts = [module(2) for module in tosa_text.LIMITS.values()]
    texts += [tosa_text.rescale("i48", "i8", "i16"), tosa_text.transform(4)]
    texts += [tosa_text.convolution(types=("i8", "i4", "i32", "i32"))]
    graphs = [sartor.load(text.encode()) for text in texts] + [graph := sartor.Graph()]
    total = graph.variable("total", [1.0, 2.0])
    (y,) = sartor.while_loop(lambda x: sartor.sum(x) < 9, lambda x: sartor.relu(x + total), [total])
    graph.assign(total, sartor.pad(y[1:], [(1, 0)]))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "seed.tosa")
        return [sartor.export_graph(graph, "tosa", path)[0].read_bytes() for graph in graphs]


def coreml_models():
    """Blobs, packed and inline values, blocks, state, and each kind of input."""

    def decoded(x, total):
        codes = np.tile(GRID, (2, 1)).astype(types.np_uint3_dtype)
        table = np.arange(8, dtype=np.float16).reshape(1, 1, 8, 1)
        weights = mb.constexpr_lut_to_dense(indices=codes, lut=table)
        return mb.coreml_update_state(state=total, value=mb.mul(x=x, y=weights))

    def looped(x):
        return mb.while_loop(
            _cond=lambda y: mb.less(x=y, y=9.0), _body=lambda y: mb.exp(x=y), loop_vars=(x,)
        )

    yield convert(decoded, {"x": tensor(4, 3, dtype="float16"), "total": state(4, 3)}, 18)
    for shape in [ct.RangeDim(1, 4)], ct.EnumeratedShapes([[1], [2]]):
        yield convert(looped, {"x": tensor(None)}, inputs=[ct.TensorType("x", shape)])
    options = {
        "inputs": [ct.ImageType("x", [1, 3, 1, 1])],
        "classifier_config": ct.ClassifierConfig(["a", "b", "c"]),
    }
    yield convert(lambda x: mb.squeeze(x=x), {"x": tensor(1, 3, 1, 1)}, **options)


def coreml_package_seeds():
    for model in coreml_models():
        root = Path(model.package_path)
        files = {str(f.relative_to(root)): f.read_bytes() for f in root.rglob("*") if f.is_file()}
        yield zip_bytes(files, zipfile.ZIP_STORED)
        yield NEXT_FILE.join(
            files.get(f"Data/com.apple.CoreML/{name}", b"")
            for name in ["model.mlmodel", "weights/weight.bin"]
        )


def pt2_seeds():
    for name in ["decoder", "control", "sizes"]:
        files = pt2_files.archive_files(pt2_files.fixture(name))
        yield from (content for path, content in files.items() if path.endswith(".json"))
    yield pt2_files.changed("counter", lambda files: files.pop("extra/runs.npz"), None)


def gguf_seeds():
    """Each family's keys, with a vocabulary, each kind of RoPE, and a few small tensors."""
    blocks = np.ones((1, 18), np.uint8), gguf.GGMLQuantizationType.Q4_0
    tensors = {"token_embd.weight": ARRAYS["float16"], "output.weight": blocks}
    vocabulary = {"tokens": ["a", "<|end|>"], "token_type": [1, 3], "eos_token_id": 0}
    common = {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}
    factors = np.ones(Decoder().config["head_dim"] // 2, np.float32)
    yarn = {"type": "yarn", "factor": 2.0, "original_context_length": 8}
    cases = [(family, {}, {}) for family in FAMILIES]
    cases += [
        ("llama", {"general.alignment": 8}, {"rope_freqs.weight": factors}),
        ("llama", {f"llama.rope.scaling.{key}": value for key, value in yarn.items()}, {}),
        ("llama", {"split.count": 2, "split.no": 0}, {}),
        ("gemma3_text", {"gemma3.attention.sliding_window_pattern": [True, False]}, {}),
        (
            "phi3",
            {"phi3.rope.scaling.original_context_length": 8, "phi3.rope.dimension_count": None},
            {f"rope_factors_{kind}.weight": factors for kind in ["short", "long"]},
        ),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for family, keys, more in cases:
            metadata = Decoder(family).gguf_metadata() | common | keys
            yield write_gguf(Path(folder, "seed.gguf"), metadata, tensors | more).read_bytes()


def seeds():
    return {
        "coreml_package": coreml_package_seeds(),
        "coreml_text": [
            NEXT_FILE.join(mil_texts.CLASSIFIER_FILES.values()),
            mil_texts.LOOP.encode(),
        ],
        "gguf": gguf_seeds(),
        "npy": npy_seeds(),
        "npz": npz_seeds(),
        "onnx": [proto.SerializeToString() for proto in [onnx_model(), *onnx_tensors()]],
        "pt2": pt2_seeds(),
        "safetensors": [safetensors_bytes(ARRAYS), safetensors_bytes({"a": GRID})],
        "tosa": tosa_seeds(),
        "types": [text.encode() for text in TYPES],
    }


def fuzz(folder, name, contents, seconds):
    corpus = folder / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for i, content in enumerate(contents):
        (corpus / f"seed{i}").write_bytes(content)
    flags = [f"-max_total_time={seconds}", f"-artifact_prefix={folder}/{name}-"]
    flags += [f"-max_len={MAX_LENGTHS.get(name, 4096)}", "-timeout=10", "-malloc_limit_mb=256"]
    result = subprocess.run(
        [folder / f"fuzz_{name}", *flags, corpus], capture_output=True, text=True, errors="replace"
    )
    lines = result.stderr.splitlines()
    print(f"fuzz_{name}:", "\n".join(lines[-100:] if result.returncode else lines[-1:]), flush=True)
    return result.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the fuzzers were built")
    parser.add_argument("seconds", type=int, help="for each fuzzer")
    arguments = parser.parse_args()
    passed = [fuzz(arguments.folder, *entry, arguments.seconds) for entry in seeds().items()]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
