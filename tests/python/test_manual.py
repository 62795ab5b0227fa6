"""Runs the code samples of the README and the manual, on stand-ins for the files they name."""

import os
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from exported_decoders import Exported
from support import BIN, BUILD, ROOT, make_model, node, normal

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What a page's samples take for granted.
PRELUDES = {
    "coreml": "import PIL.Image",
    "deploying": 'graph = sartor.load("model.onnx")',
    "exporting": 'graph = sartor.load("model.onnx"); program = sartor.compile(graph)',
    "generation": "prompt = np.array([[1, 2, 3]])",
    "training": 'batches = [{"image": np.load("cat.npy"), "labels": np.array([1])}]',
}
BEFORE_LATER_SAMPLES = {
    "training": """
x = train.input(f"x{len(train.inputs)}", ["batch", 4])
names = (f"{len(train.inputs)}{i}" for i in range(4))
scale, bias, mean, variance = (graph.variable(name, np.ones(4, "f")) for name in names)
"""
}
C_FRAME = """
#include <sartor/runtime.h>
#include <stdio.h>
static float pixels[3 * 224 * 224], scores[10];
int main(void) {
%s
  return status;
}
"""


def classifier():
    nodes = [
        node("Conv", "image kernel", "edges", strides=[8, 8], kernel_shape=[3, 3]),
        node("Relu", "edges", "positive"),
        node("GlobalAveragePool", "positive", "pooled"),
        node("Flatten", "pooled", "features"),
        node("MatMul", "features head", "logits"),
    ]
    weights = {"kernel": normal(8, 3, 3, 3), "head": normal(8, 10)}
    return make_model(nodes, {"image": ["batch", 3, 224, 224]}, ["logits"], weights)


def decoder():
    nodes = [
        node("Gather", "table input_ids", "tokens"),
        node("Concat", "past_key_values.0 tokens", "present.0", axis=1),
        node("ReduceMean", "present.0 axes", "context"),
        node("Add", "tokens context", "logits"),
    ]
    inputs = {"input_ids": ([1, "new"], "int64"), "past_key_values.0": [1, "past", 4]}
    return make_model(nodes, inputs, ["logits", "present.0"], {"table": normal(4, 4), "axes": [1]})


def write_core_ml_files(folder):
    import coremltools as ct
    import PIL.Image
    from mil_programs import mb

    @mb.program([mb.TensorSpec((1, 3, 224, 224))])
    def program(image):
        return mb.softmax(x=mb.reduce_mean(x=image, axes=[2, 3]))

    options = {"inputs": [ct.ImageType("image", (1, 3, 224, 224))], "skip_model_load": True}
    ct.convert(
        program, classifier_config=ct.ClassifierConfig(["red", "green", "blue"]), **options
    ).save(folder / "classifier.mlpackage")
    PIL.Image.new("RGB", (224, 224), "red").save(folder / "cat.jpg")
    (folder / "model.mlmodelc").mkdir()
    (folder / "model.mlmodelc/model.mil").write_text(
        "program(1.0) { func main<ios16>(tensor<fp16, [2]> x) {"
        " tensor<fp16, [2]> y = relu(x = x); } -> (y); }"
    )


def write_language_models(folder):
    from text_files import ASSISTANT, EOS, byte_level_keys, scripted_decoder, write_text_files

    decoder = scripted_decoder([ASSISTANT, *b"OK", EOS], eos_token_id=[0, EOS])
    decoder.config["max_position_embeddings"] = 256
    write_text_files(decoder.write_folder(folder / "SmolLM2-135M-Instruct"))
    decoder.write_gguf(folder / "model.gguf", byte_level_keys())


def write_files(folder):
    for name, target in {
        "build": BUILD,
        "examples": ROOT / "examples",
        "include": ROOT / "include",
    }.items():
        (folder / name).symlink_to(target)
    onnx.save(classifier(), folder / "model.onnx")
    onnx.save(decoder(), folder / "decoder.onnx")
    np.save(folder / "cat.npy", normal(1, 3, 224, 224))
    for name in ["first", "second", "in"]:
        np.savez(folder / name, image=normal(1, 3, 224, 224))


def samples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


# tests/torch runs the page that needs PyTorch.
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if samples(p, "(?:sh|python)") and p.stem != "pytorch"],
    ids=lambda p: p.stem,
)
def test_the_samples_run(page, tmp_path, prefix):
    write_files(tmp_path)
    if page.stem == "coreml":
        write_core_ml_files(tmp_path)
    if page.stem == "generation":
        write_language_models(tmp_path)
        Exported().write(tmp_path / "exported/model.onnx")
    environment = os.environ | {
        "PYTHONPATH": str(BUILD / "python"),
        "CMAKE_PREFIX_PATH": str(prefix),
    }
    environment["PATH"] = f"{BIN}:{environment['PATH']}"

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, input="", text=True)

    # `make` is what runs this test. Only the Python package's `sartor` can generate.
    script = re.sub(r"(?m)^make .*", "", "".join(samples(page, "sh")))
    run("bash", "-ec", script.replace("sartor generate", f"'{sys.executable}' -m sartor generate"))
    code = BEFORE_LATER_SAMPLES.get(page.stem, "").join(samples(page, "python"))
    output = run(
        sys.executable, "-c", f"import numpy as np, sartor\n{PRELUDES.get(page.stem, '')}\n{code}"
    )
    if expected := re.findall(r"# prints (.*)", code):
        assert output.splitlines() == expected
    for sample, linking in zip(samples(page, "c"), samples(page, "cmake"), strict=True):
        (tmp_path / "app.c").write_text(C_FRAME % sample)
        start = "cmake_minimum_required(VERSION 3.25)\nproject(app C)\nadd_executable(app app.c)\n"
        (tmp_path / "CMakeLists.txt").write_text(start + linking)
        run("bash", "-ec", "cmake -B app && cmake --build app && app/app")


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_the_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*\]\([^`\n]*`", "", page.read_text(), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_architecture_shows_the_real_ir(tmp_path):
    nodes = [node("Gemm", "x w b", "h", transB=1), node("Relu", "h")]
    weights = {"w": normal(128, 256), "b": normal(128)}
    onnx.save(make_model(nodes, {"x": ["n", 256]}, weights=weights), tmp_path / "layer.onnx")
    listings = samples(ROOT / "docs/architecture.md", "mlir")
    assert len(listings) == 5
    for listing in listings:
        header, *shown = listing.splitlines()
        command = [BIN / "sartor", "inspect", tmp_path / "layer.onnx", *header.split()[1:]]
        printed = subprocess.check_output(command, text=True)
        text = re.sub(r" : \(.*?\) -> \(\)", "", printed)
        text = re.sub(r'!sartor.tensor<"(.*?)">', r"\1", re.sub(r" : \(.*?\) -> ", " : ", text))
        if "kernels" in header:
            assert "\n".join(shown) in re.sub(r"(?m)^ +", "", printed)
        else:
            assert shown == [line[2:] for line in text.splitlines()[1:-2]]
