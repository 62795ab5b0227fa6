"""`export --to cpp`, built against the installed library."""

import os
import subprocess

import numpy as np
import pytest
from awkward_graphs import GRAPHS, stateful
from harness import case_graph, expected_of
from onnx_suites import assert_same, importable_node_cases, interpreted_outputs
from op_cases import one_case_for_each_op
from small_models import MODELS
from support import assert_close, build_project, run_onnxruntime

import sartor as s

pytestmark = pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="the library is sanitized")

# Builds each graph, and saves it for the test to load.
SAVING_MAIN = """
int main() {
  int number = 0;
  for (auto build : builders) {
    std::string folder = std::to_string(number++);
    sartor::Graph graph = build(sartor::load_safetensors(folder + "/constants.safetensors"));
    sartor::export_graph(graph, "mlir", folder + "/rebuilt.mlir");
  }
}
"""


def rebuilt_by_cpp(graphs, folder, prefix):
    """One program for all, since each would spend seconds on the headers."""
    lines = ["#include <sartor/sartor.h>", "#include <cmath>"]
    for i, (graph, inputs) in enumerate(graphs):
        s.export_graph(graph, "cpp", folder / str(i), inputs=inputs)
        source = (folder / f"{i}/graph.cpp").read_text(encoding="ascii")
        lines += [f"namespace g{i} {{", source.replace('#include "graph.h"', ""), "}"]
    builders = ", ".join(f"g{i}::build_graph" for i in range(len(graphs)))
    lines += [f"const auto builders = {{{builders}}};", SAVING_MAIN]
    (folder / "all.cpp").write_text("\n".join(lines))
    flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-Wno-deprecated-declarations"]
    flags += [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lsartor"]
    subprocess.run(["clang++-22", "all.cpp", "-o", "all", *flags], cwd=folder, check=True)
    subprocess.run(["./all"], cwd=folder, check=True)
    return [s.load(folder / f"{i}/rebuilt.mlir") for i in range(len(graphs))]


def test_every_op_is_rebuilt(tmp_path, prefix):
    cases = list(one_case_for_each_op().values())
    graphs = rebuilt_by_cpp([(case_graph(case, True), {}) for case in cases], tmp_path, prefix)
    for case, graph in zip(cases, graphs, strict=True):
        inputs = {f"x{i}": array for i, array in enumerate(case.arrays)}
        actual = s.compile(graph, device="reference").run(inputs)
        for result, wanted in zip(actual.values(), expected_of(case), strict=True):
            case.check(result, wanted)


def test_every_imported_op_is_rebuilt(tmp_path, prefix):
    chosen = {
        entry[0].model.graph.node[-1].op_type: entry
        for entry in importable_node_cases()
        if "expanded" not in entry[0].name
    }.values()
    graphs = rebuilt_by_cpp([(graph, inputs) for _, graph, inputs in chosen], tmp_path, prefix)
    for (_, source, inputs), graph in zip(chosen, graphs, strict=True):
        assert_same(interpreted_outputs(graph, inputs), interpreted_outputs(source, inputs), 0, 0)
    assert len(graphs) > 180


def test_names_constants_and_state_are_rebuilt(tmp_path, prefix):
    made = [make() for make in GRAPHS]
    sources = [graph for graph, _, _ in made] + [stateful()]
    *graphs, state = rebuilt_by_cpp([(graph, {}) for graph in sources], tmp_path, prefix)
    for (source, inputs, _), graph in zip(made, graphs, strict=True):
        assert graph.inputs == source.inputs
        actual, expected = (s.compile(each).run(inputs) for each in (graph, source))
        assert [(n, a.tobytes()) for n, a in actual.items()] == [
            (n, a.tobytes()) for n, a in expected.items()
        ]
    program = s.compile(state)
    program.run({"x": np.float32([1, 2, 4])})
    assert program.run({}, "read")["doubled"][0] == 14


@pytest.mark.parametrize("name", [*MODELS, "loops"])
def test_a_project_builds_and_reproduces_the_outputs(name, tmp_path, prefix):
    if name == "loops":
        graph, inputs, outputs = GRAPHS[1]()
        expected = outputs["y"]
    else:
        create, make_inputs, shapes = MODELS[name]
        model, inputs = create(), make_inputs(*shapes[1])
        graph, (expected,) = s.load(model.SerializeToString()), run_onnxruntime(model, inputs)
    s.export_graph(graph, "cpp", tmp_path / "a project")
    program = build_project(tmp_path / "a project", prefix) / "model"
    np.savez(tmp_path / "in.npz", **inputs)
    subprocess.run([program, "in.npz", "out.npz"], cwd=tmp_path, check=True)
    assert_close(np.load(tmp_path / "out.npz")["y"], expected, 1e-5, cancels=True)
    assert " ms (median" in subprocess.check_output([program], text=True)


def test_only_an_earlier_export_is_overwritten(tmp_path):
    for _ in range(2):
        files = s.export_graph(stateful(), "cpp", tmp_path)
    assert set(files) == set(tmp_path.iterdir())
    (tmp_path / "main.cpp").write_text("int main() {}")
    with pytest.raises(s.Error, match=r"main\.cpp: .* another one, which is kept"):
        s.export_graph(GRAPHS[0]()[0], "cpp", tmp_path)
    assert set(files) == set(tmp_path.iterdir())
    assert "read" in (tmp_path / "graph.cpp").read_text()
