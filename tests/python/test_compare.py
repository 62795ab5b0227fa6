"""`sartor compare` finds faults that are planted in a model, in a kernel, and in a file."""

import itertools
import json
import os
import subprocess

import numpy as np
import onnx
import pytest
from support import make_model, node, normal, run_onnxruntime, run_tool


def layers(special, weights=None):
    """Twelve layers, with `special` nodes from "before" to "after" in their middle."""
    nodes, weights = [], {"w": np.linalg.qr(normal(16, 16))[0]} | (weights or {})
    names = [
        "x",
        *(f"t{i}" for i in range(1, 6)),
        "before",
        "after",
        *(f"t{i}" for i in range(8, 13)),
        "y",
    ]
    for i, (source, result) in enumerate(itertools.pairwise(names)):
        plain = [
            node("MatMul", f"{source} w", f"p{i}", name=f"product{i}"),
            node("Sin", f"p{i}", result, name=f"sine{i}"),
        ]
        nodes += special if source == "before" else plain
    return make_model(nodes, {"x": [4, 16]}, weights=weights)


@pytest.fixture
def compare(tmp_path):
    def findings(model, *options):
        onnx.save(model, tmp_path / "model.onnx")
        result = run_tool("sartor", "compare", tmp_path / "model.onnx", "--json", *options)
        found = json.loads(result.stdout)["findings"] if result.stdout else result.stderr
        assert result.returncode == bool(found)
        return found

    return findings


def verdicts(findings):
    return [(finding["kind"], finding["node"].split('"')[1]) for finding in findings]


WRAPPED = layers([node("Mod", "before ten", "after", name="wrap", fmod=1)], {"ten": np.float32(10)})


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_a_sound_model_has_no_findings(compare, device):
    assert compare(WRAPPED, "--device", device) == []


def test_a_fault_in_one_kernel(compare, tmp_path, monkeypatch):
    """The kernel calls the C library's `fmodf`, and the interpreter does not."""
    source = "float fmodf(float x, float y) { return x + 0.25f; }"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "fault.so"],
        input=source,
        text=True,
        check=True,
    )
    monkeypatch.setenv("LD_PRELOAD", f"{os.environ.get('LD_PRELOAD', '')} {tmp_path}/fault.so")
    assert verdicts(found := compare(WRAPPED)) == [("differs", "wrap")]
    assert found[0]["tensor"] == "after"


def test_an_overflow_in_one_layer_that_the_next_hides(compare):
    special = [
        node("Mul", "before large", "scaled", name="scale"),
        node("Exp", "scaled", "huge", name="grow"),
        node("Tanh", "huge", "after"),
    ]
    assert verdicts(compare(layers(special, {"large": np.float32(500)}))) == [("infinite", "grow")]


def test_the_first_nan_and_not_the_infinity_of_a_mask(compare):
    special = [
        node("Add", "before mask", "masked"),
        node("Softmax", "masked", "weights"),
        node("Sub", "weights half", "centred"),
        node("Sqrt", "centred", "after", name="root"),
    ]
    weights = {"mask": np.float32([0, -np.inf] * 8), "half": np.float32(0.5)}
    assert verdicts(compare(layers(special, weights))) == [("nan", "root")]


def test_a_fault_that_only_stitching_shows(compare):
    """Folding the scale into the weights makes them overflow."""
    special = [
        node("Mul", "before tiny", "small"),
        node("MatMul", "small large", "product", name="product"),
        node("Mul", "product scale", "scaled", name="scale"),
        node("Mul", "scaled back", "after"),
    ]
    weights = {
        "tiny": np.float32(1e-30),
        "large": normal(16, 16) * 1e30,
        "scale": np.full(16, 1e10, np.float32),
        "back": np.float32(1e-11),
    }
    assert verdicts(found := compare(layers(special, weights))) == [("stitched", "scale")]
    assert "matmul" in found[0]["kernel"]
    assert compare(layers(special, weights), "--optimize", 0) == []


def test_against_a_file(compare, tmp_path):
    model, x = onnx.ModelProto.FromString(WRAPPED.SerializeToString()), normal(4, 16)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in ["t2", "t9", "t11"])
    values = dict(zip(["y", "t2", "t9", "t11"], run_onnxruntime(model, {"x": x}), strict=True))
    np.savez(tmp_path / "in.npz", x=x)

    def against(**changed):
        np.savez(tmp_path / "theirs.npz", **values | changed)
        return compare(WRAPPED, "-i", tmp_path / "in.npz", "--against", tmp_path / "theirs.npz")

    assert against() == []
    wrong = values["t9"].copy()
    wrong[2, 5] += 0.5
    assert verdicts(found := against(t9=wrong, y=-values["y"])) == [("differs", "sine8")]
    assert found[0]["detail"].startswith("at [2, 5] expected")
    assert "expected float32[16], got float32[4, 16]" in against(t2=wrong[0])[0]["detail"]
    assert 'did you mean "before"' in against(befor=wrong)
