"""`sartor inspect`, its page in a browser, traces, and the help with names."""

import html
import json
import re
import subprocess

import numpy as np
import onnx
import pytest
from support import ROOT, make_model, node, normal, run_tool, without_preload

import sartor

DEMO = ROOT / "examples/shapes/shapes.onnx"
HOSTILE = '</script><img src=x onerror="document.title=1">, <!-- \\ @report@'


@pytest.fixture
def model(tmp_path):
    nodes = [
        node("MatMul", "x w", "product", name="first"),
        node("Relu", "product", "positive", name=HOSTILE),
        node("MatMul", "positive v", "mixed", name="second"),
        node("Mod", "mixed three", "y", name="wrapped", fmod=1),
    ]
    weights = {"w": normal(8, 64), "v": normal(64, 4), "three": np.float32(3)}
    onnx.save(make_model(nodes, {"x": ["rows", 8]}, weights=weights), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def inspect(*arguments):
    result = run_tool("sartor", "inspect", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def test_the_report(model, tmp_path):
    np.save(tmp_path / "x.npy", normal(10, 8))
    report = inspect(model, "-i", f"x={tmp_path}/x.npy", "--json")
    assert (report["inputs"], report["outputs"]) == (
        {"x": "float32[rows, 8]"},
        {"y": "float32[rows, 4]"},
    )
    assert report["ops"] == {"MatMul": 2, "Mod": 1, "Relu": 1}
    assert (report["parameters"], report["multiply_adds"]) == (768, 7680)
    assert report["arena_bytes"] == 10 * 64 * 4
    origins = [entry["node"] for entry in report["nodes"]]
    assert [kernel["nodes"] for kernel in report["kernels"]] == [origins[1:3], origins[3:5]]
    assert [entry["sources"] for entry in report["nodes"]] == [[], [0], [1], [2], [3], [4]]
    assert re.search(r"multiply-adds +768 at rows=1\n", inspect(model))
    assert {
        kernel["device"] for kernel in inspect(model, "--device", "vulkan", "--json")["kernels"]
    } == {"vulkan"}


def test_a_model_whose_inputs_decide_its_ranks(tmp_path):
    nodes = [node("ReduceSum", "x axes", "total", keepdims=0), node("Neg", "total")]
    model, inputs = tmp_path / "open.onnx", ["-i", tmp_path / "in.npz"]
    onnx.save(make_model(nodes, {"x": [2, 3], "axes": (["n"], "int64")}), model)
    np.savez(tmp_path / "in.npz", x=np.ones((2, 3), np.float32), axes=[1])
    assert (
        '"total" float32[2]: 3 3'
        in run_tool("sartor", "run", model, *inputs, "--fetch", "total").stdout
    )
    assert inspect(model, *inputs, "--json")["outputs"] == {"y": "float32[2]"}
    assert run_tool("sartor", "compare", model, *inputs).stdout.startswith("all 3 tensors agree")


def test_stages(model):
    texts = [inspect(model, "--stage", stage) for stage in ["import", "decompose", "stitch"]]
    found = [[f"sartor.{op}" in text for op in ["relu", "maximum", "stitched"]] for text in texts]
    assert found == [[True, False, False], [False, True, False], [False, True, True]]


def in_browser(page, script):
    """Gives what `script` returns, once the page has run."""
    probe = (
        f"<script>document.body.dataset.result = JSON.stringify((() => {{{script}}})())</script>"
    )
    page.write_text(page.read_text() + probe)
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--window-size=1300,800",
    ]
    command = [
        "chromium",
        *flags,
        f"--user-data-dir={page.parent}/browser",
        "--dump-dom",
        page.as_uri(),
    ]
    document = subprocess.run(
        command, capture_output=True, text=True, env=without_preload(), timeout=120
    ).stdout
    return json.loads(html.unescape(re.search(r'data-result="([^"]*)"', document)[1]))


TOOLS = """
const all = (selector) => [...document.querySelectorAll(selector)];
const fills = () => all(".node rect").map((box) => box.getAttribute("fill"));
const set = (id, value, event) => {
  document.getElementById(id).value = value;
  document.getElementById(id).dispatchEvent(new Event(event));
};
"""


def test_the_page(model, tmp_path):
    page = tmp_path / "page.html"
    inspect(model, "--target", "tosa", "--html", page)
    assert not re.search(r"https?:|src=\"|@import", page.read_text())
    seen = in_browser(
        page,
        TOOLS
        + """
        const placed = fills();
        set("colouring", "kernel", "change");
        set("search", "onerror", "input");
        const order = () => all("tbody td:first-child").map((cell) => cell.textContent).join();
        const sorted = [0, 0].map(() => (all("th button")[0].click(), order()));
        return {placed, stitched: fills(), sorted, title: document.title, images: all("img").length,
                details: all("#details p")[0].textContent,
                marked: all(".violates title").map((t) => t.textContent),
                plotted: [all("#plot circle").length, all("#plot .peak").length]};
    """,
    )
    assert (seen["title"], seen["images"]) == ("model.onnx", 0)
    assert seen["details"] == f"node {json.dumps(HOSTILE)} (Relu)"
    assert seen["marked"] == ['node "wrapped" (Mod)']
    _, first, relu, second, wrapped, _ = seen["stitched"]
    assert first == relu != second == wrapped
    _, first, relu, second, wrapped, _ = seen["placed"]
    assert first == relu == second != wrapped
    assert (seen["sorted"], seen["plotted"]) == (["2,1", "1,2"], [2, 1])


def test_the_page_of_2000_nodes(tmp_path):
    nodes = [
        node("Add" if i % 4 else "Mul", f"t{i} t{max(i - 3, 0)}", f"t{i + 1}", name=f"n{i}")
        for i in range(2000)
    ]
    onnx.save(make_model(nodes, {"t0": [4]}, ["t2000"]), tmp_path / "long.onnx")
    inspect(tmp_path / "long.onnx", "--html", tmp_path / "page.html")
    seen = in_browser(
        tmp_path / "page.html",
        TOOLS
        + """
        set("search", '"n1777"', "input");
        const box = all(".chosen")[0].getBoundingClientRect();
        const places = new Set(all(".node").map((g) => g.getAttribute("transform")));
        return [places.size, all(".found").length, box.top > 0 && box.bottom < innerHeight];
    """,
    )
    assert seen == [2002, 1, True]


def test_a_trace(model, tmp_path):
    run_tool("sartor", "bench", model, "--seconds", 0, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["cat"] for event in events] == ["kernel", "kernel", "run"] * 5
    assert all(event["ph"] == "X" and event["dur"] > 0 for event in events)
    assert "first" in events[0]["name"] and events[0]["args"]["operations"] == 2 * 8 * 64 + 64
    assert events[0]["ts"] < events[1]["ts"] < events[3]["ts"]


@pytest.mark.parametrize(
    ("arguments", "nearest"),
    [
        (["inspcet", DEMO], "inspect"),
        (["run", DEMO, "--randon"], "--random"),
        (["bench", DEMO, "--thread=2"], "--threads"),
        (["run", DEMO, "--random", "--dim", "bacth=2"], "batch"),
        (["run", DEMO, "--random", "--fetch", "probabilites"], "probabilities"),
        (["run", DEMO, "--random", "--function", "mian"], "main"),
        (["inspect", DEMO, "--stage", "stich"], "stitch"),
    ],
)
def test_the_command_suggests(arguments, nearest):
    assert f'did you mean "{nearest}"?' in run_tool("sartor", *arguments).stderr


def test_python_suggests():
    graph = sartor.load(DEMO)
    with pytest.raises(sartor.Error, match='did you mean "pictures"'):
        sartor.compile(graph).run({"Picture": normal(1, 1, 24, 24)})
    with pytest.raises(sartor.Error, match=r'got "zebra"$'):
        graph.tensor("zebra")
    with pytest.raises(sartor.Error, match='did you mean "vulkan"'):
        sartor.compile(graph, device="vulcan")
    with pytest.raises(TypeError, match='did you mean "optimize"'):
        sartor.compile(graph, optimise=0)
    with pytest.raises(TypeError, match='did you mean "dims"'):
        sartor.check_graph(graph, dim={})


def test_each_command_has_an_example():
    commands = re.findall(
        r"(?m)^  (\w+) ", run_tool("sartor", "--help").stdout.split("Subcommands:")[1]
    )
    assert len(commands) == 11
    assert all(
        f"Example: sartor {name} " in run_tool("sartor", name, "--help").stdout for name in commands
    )


def test_what_python_prints():
    graph = sartor.load(DEMO)
    ports = "(pictures: float32[batch, 1, 24, 24]) -> (probabilities: float32[batch, 4])"
    assert repr(graph) == f"<Graph {ports}>"
    assert repr(graph.inputs) == "{'pictures': float32[batch, 1, 24, 24]}"
    assert repr(graph.tensor("pictures")) == "Tensor(float32[batch, 1, 24, 24])"
    assert (
        repr(sartor.compile(graph, device="reference")) == f"<Program for reference: main{ports}>"
    )
