"""Weights beyond protobuf's 2 GB, and offsets beyond 32 bits."""

import numpy as np
import onnx
import onnxruntime
from support import make_model, node

import sartor


def test_external_weights_of_over_two_gigabytes(tmp_path):
    rows, width, offset = 600_000, 1024, 2**32
    table = np.memmap(tmp_path / "table.bin", np.float32, "w+", offset, (rows, width))
    picked = np.array([0, 2**19 + 1, rows - 1])
    table[picked] = np.arange(3 * width).reshape(3, width)
    table.flush()
    model = make_model([node("Gather", "table i")], {"i": (["n"], "int64")})
    weight = model.graph.initializer.add(
        name="table", dims=table.shape, data_type=1, data_location=onnx.TensorProto.EXTERNAL
    )
    weight.external_data.add(key="location", value="table.bin")
    weight.external_data.add(key="offset", value=str(offset))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    program = sartor.compile(sartor.load(tmp_path / "model.onnx"))
    np.testing.assert_array_equal(program.run({"i": picked})["y"], table[picked])

    program.save(tmp_path / "model.sartor")
    loaded = sartor.load_program(tmp_path / "model.sartor")
    np.testing.assert_array_equal(loaded.run({"i": picked})["y"], table[picked])
    files = sartor.export_graph(sartor.load(tmp_path / "model.onnx"), "onnx", tmp_path / "out.onnx")
    assert [file.name for file in files] == ["out.onnx", "out.onnx.data"]
    onnx.checker.check_model(files[0], full_check=True)
    (rows,) = onnxruntime.InferenceSession(files[0]).run(None, {"i": picked})
    np.testing.assert_array_equal(rows, table[picked])
