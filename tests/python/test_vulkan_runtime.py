"""Programs on a GPU: their commands, variables, packages, limits and errors."""

import ctypes
import json
import os
import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import small_training
from gpu_checks import IS_FULL, check_on_gpu, compile_whole, with_spy
from harness import build_graph
from small_models import MODELS
from support import BIN, BUILD, ROOT, assert_close, normal, run_tool

import sartor as s

pytestmark = pytest.mark.usefixtures("silent_validation")
DEMO = ROOT / "examples/shapes/shapes.onnx"
PICTURES = {"pictures": normal(2, 1, 24, 24)}
OUT_OF_MEMORY, DEVICE_LOST = -2, -4


def chain():
    return build_graph(lambda x: s.softmax(s.cumsum(x, 1)), [(["rows", 8],)])


@pytest.mark.parametrize("gpu", ["native", "portable"])
def test_a_driver_that_cuts_a_loop_short_fails_the_run(gpu):
    graph = build_graph(
        lambda x, i, u: s.scatter_along_axis(x, i, u, 0, "add"),
        [([1],), (["n"], "int64"), (["n"],)],
    )
    program = compile_whole(graph, gpu=gpu)

    def count_to(n):
        inputs = [np.zeros(1, np.float32), np.zeros(n, np.int64), np.ones(n, np.float32)]
        return program.run(dict(zip(program.inputs, inputs, strict=True)))["y0"][0]

    if IS_FULL:
        assert count_to(200_000) == 200_000
    else:
        with pytest.raises(s.Error, match="stopped this kernel after 65,535 iterations: use Mesa"):
            count_to(200_000)
    assert count_to(1000) == 1000


def test_the_device_is_lavapipe_under_the_validation_layer():
    _, device = s.devices()
    assert (device.name, device.kind, device.problem) == ("vulkan:0", "software", "")
    assert compile_whole(chain()).device == "vulkan:0"
    assert "khronos_validation" in Path("/proc/self/maps").read_text()
    assert ("65,535" in device.warning) != IS_FULL
    result = run_tool("sartor", "run", DEMO, "--random", "--device", "vulkan:0")
    assert (result.returncode, result.stderr) == (0, "")
    assert (
        json.loads(run_tool("sartor", "devices", "--json").stdout)["devices"][1]["name"]
        == device.name
    )


@with_spy()
def test_a_shape_is_recorded_once_and_builds_no_pipeline(spy):
    program = compile_whole(chain())
    names = (
        "vkCreateComputePipelines",
        "vkBeginCommandBuffer",
        "vkQueueSubmit",
        "vkAllocateCommandBuffers",
    )

    def calls(*row_counts):
        return spy.calls(lambda: [program.run({"x0": normal(n, 8)}) for n in row_counts], *names)

    assert calls(100, 3, 7) == [0, 3, 3, 3]
    assert calls(7, 100, 3, 3) == [0, 0, 4, 0]
    assert calls(*range(10, 100)) == [0, 90, 90, 32 - 3]


@with_spy()
def test_barriers_stand_only_between_dependent_commands(spy):
    def barriers(build):
        program = compile_whole(build_graph(build, [([8, 8],)]))
        return spy.calls(
            lambda: program.run({"x0": normal(8, 8)}), "vkCmdDispatch", "vkCmdPipelineBarrier"
        )

    # One follows the upload, one precedes the download, and one ends the commands.
    assert barriers(lambda x: s.cumsum(x, 0)) == [1, 3]
    assert barriers(lambda x: s.cumsum(s.cumsum(s.cumsum(x, 0), 1), 0)) == [3, 5]
    assert barriers(lambda x: [s.cumsum(x, 0), s.cumsum(x, 1), s.softmax(x)]) == [3, 3]
    assert barriers(lambda x: s.concatenate([x, -x, x * x], 0)) == [3, 3]


def training_graph():
    graph, random = s.Graph(), np.random.default_rng(0)
    kernel = graph.variable("kernel", random.normal(0, 0.3, (8, 6, 3, 3)), "float32")
    head = graph.variable("head", random.normal(0, 0.3, (8, 3)), "float32")
    x = s.reshape(graph.input("x", ["batch", 96]), [-1, 6, 4, 4])
    features = s.mean(s.gelu(s.conv(x, kernel, pads=[1, 1, 1, 1])), [2, 3])
    loss = s.softmax_cross_entropy(features @ head, graph.input("labels", ["batch"], "int64"))
    graph.output("loss", loss)
    s.adamw(graph, [kernel, head], s.gradients(loss, [kernel, head]), 0.01)
    return graph


@with_spy()
def test_a_training_step_keeps_its_variables_on_the_device(spy):
    program, on_cpu = compile_whole(training_graph()), s.compile(training_graph())
    for step in range(4):
        batch = small_training.batch(step)
        assert_close(program.run(batch)["loss"], on_cpu.run(batch)["loss"], 1e-5)
    for name, value in on_cpu.variables.items():
        assert_close(program.variable(name), value, 1e-4, cancels=True)
    steps = spy.calls(
        lambda: [program.run(batch) for _ in range(4)],
        "vkBeginCommandBuffer",
        "vkQueueSubmit",
        "vkAllocateMemory",
    )
    # Each waits once for the check of its labels.
    assert steps == [0, 8, 0]
    # Two inputs, that check, the loss, and both ways the optimiser's count, which the host keeps.
    (copies,) = spy.calls(
        lambda: program.run(
            small_training.batch(0) | {"x": normal(5, 96), "labels": np.zeros(5, int)}
        ),
        "vkCmdCopyBuffer",
    )
    assert copies <= 6


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_negative_indices_count_from_the_end(dtype):
    graph = s.Graph()
    x, at = graph.input("x", ["n"]), graph.input("at", [3], dtype)
    graph.output("taken", s.take(x, at, 0))
    graph.output("scattered", s.scatter(x, at, np.float32([7, 8, 9]), 0))
    program, values = compile_whole(graph), np.float32([1, 2, 3, 4])
    results = program.run({"x": values, "at": np.array([-4, 1, -1], dtype)})
    assert results["taken"].tolist() == [1, 2, 4]
    assert results["scattered"].tolist() == [7, 8, 3, 9]
    for index in [-5, 4, np.iinfo(dtype).min, np.iinfo(dtype).max]:
        with pytest.raises(s.Error, match=f"index {index} is out of range for an axis of size 4"):
            program.run({"x": values, "at": np.array([0, index, 1], dtype)})


def test_a_failed_run_names_its_node_and_changes_no_variable(tmp_path):
    graph = s.Graph()
    total = graph.variable("total", np.zeros(3, np.float32))
    picked = s.take(graph.constant(np.float32([1, 2, 3, 4])), graph.input("at", [3], "int64"), 0)
    graph.assign(total, total + picked)
    graph.output("total", total)
    program = compile_whole(graph)
    program.run({"at": np.array([0, 1, -1])})
    with pytest.raises(
        s.Error, match=r"take.*index 1099511627776 is out of range for an axis of size 4"
    ):
        program.run({"at": np.array([0, 1 << 40, 2])})
    twin = program.clone()
    program.set_variable("total", np.float32([7, 8, 9]))
    program.save(tmp_path / "counter.sartor")
    assert twin.run({"at": np.array([0, 0, 0])})["total"].tolist() == [2, 3, 5]
    for copy in [s.load_program(tmp_path / "counter.sartor"), pickle.loads(pickle.dumps(program))]:
        assert copy.run({"at": np.array([0, 0, 0])})["total"].tolist() == [8, 9, 10]


def test_branches_loops_and_lists():
    def build(x):
        (picked,) = s.cond(s.sum(x) > 0, lambda: x * 2, lambda: x[1:])
        (grown,) = s.for_loop(
            0, 4, lambda _, part: s.concatenate([part, s.tanh(part) + x[0]], 0), [picked]
        )
        return [grown, s.list_stack(s.make_list([x, -x]), 0) + 1, *s.nonzero(grown > 0)]

    runs = [{"x0": np.abs(normal(n)) * sign} for n, sign in [(3, 1), (50, -1), (2000, 1), (3, 1)]]
    check_on_gpu(build_graph(build, [(["n"],)]), runs)


def test_several_threads_run_one_program():
    program, on_cpu = compile_whole(chain()), s.compile(chain())
    runs = [{"x0": normal(1 + i % 5, 8)} for i in range(40)]
    for inputs, outputs in zip(runs, ThreadPoolExecutor(4).map(program.run, runs), strict=True):
        assert_close(outputs["y0"], on_cpu.run(inputs)["y0"], cancels=True)


def test_what_the_cpu_runs_is_reported(capfd):
    graph = build_graph(lambda x: s.all_reduce(s.exp(x), "sum") + 1, [([4],)])
    program = s.compile(graph, device="vulkan")
    assert [entry.device for entry in program.placement()] == ["vulkan", "cpu", "vulkan"]
    assert "leaves 1 kernel to the CPU, since sum_over_ranks" in capfd.readouterr().err
    assert_close(program.run({"x0": np.zeros(4, np.float32)})["y0"], np.float32([2] * 4))


@with_spy(float64=0, int16=0)
def test_types_that_the_device_lacks_go_to_the_cpu_in_one_stage(spy):
    def build(x, halves):
        parts = [
            s.astype(s.cumsum(s.astype(s.cumsum(x * i, 0), "float64"), 1), "float32")
            for i in (2, 3)
        ]
        return s.softmax(
            s.cumsum(parts[0], 0) + s.cumsum(parts[1], 0) + s.astype(halves @ halves, "float32")
        )

    graph = build_graph(build, [([8, 8],), ([8, 8], "float16")])
    inputs = {"x0": normal(8, 8) / 20, "x1": normal(8, 8, dtype="float16")}
    check_on_gpu(graph, [inputs], cpu_fallback=True)
    program = s.compile(graph, device="vulkan")
    reasons = {entry.reason for entry in program.placement() if entry.device == "cpu"}
    assert reasons == {"the GPU lacks float64", "the GPU lacks float16"}
    assert spy.calls(lambda: program.run(inputs), "vkQueueSubmit")[0] <= 3
    with pytest.raises(s.Error, match=r"(?s)fallback is off.*\(cumsum\).*the GPU lacks float64"):
        compile_whole(graph)
    with pytest.raises(s.Error, match="needs a GPU with float16, float64, int16, got vulkan:0"):
        s.compile(graph, device="vulkan", gpu="portable").run(inputs)


@with_spy(groups=3, threads=128, shared_bytes=16384, subgroups=1)
def test_the_least_limits_that_a_device_may_have(spy):
    for model, make_inputs, sizes in MODELS.values():
        check_on_gpu(s.load(model().SerializeToString()), [make_inputs(*sizes[1])])
    program = compile_whole(build_graph(s.exp, [([1000],)]))
    assert spy.calls(lambda: program.run({"x0": normal(1000)}), "vkCmdDispatch") == [3]


@with_spy(allocation_bytes=5 << 20)
def test_a_weight_that_no_buffer_holds_is_split(_):
    table = normal(22000, 64)

    def build(ids):
        weights = ids.graph.constant(table)
        return s.take(weights, ids, 0) @ s.transpose(weights)

    graph = build_graph(build, [([3], "int64")])
    check_on_gpu(graph, [{"x0": np.array([5, 21999, -1700])}])
    with pytest.raises(s.Error, match="index 22000 is out of range for an axis of size 22000"):
        compile_whole(graph).run({"x0": np.array([5, 22000, 0])})
    with pytest.raises(s.Error, match="too little memory: expected 5242880 bytes at most"):
        compile_whole(chain()).run({"x0": normal(1 << 18, 8)})


@with_spy()
def test_too_little_memory_and_a_lost_device_are_errors(spy):
    program, inputs = compile_whole(chain()), {"x0": normal(40000, 8)}
    spy.fail("vkAllocateMemory", OUT_OF_MEMORY)
    with pytest.raises(
        s.Error, match=r"allocate \d+ bytes on vulkan:0: the device has too little memory"
    ):
        program.run(inputs)
    spy.fail("vkAllocateMemory", 0)
    expected = program.run(inputs)["y0"]
    spy.fail("vkQueueSubmit", DEVICE_LOST)
    for _ in range(2):
        with pytest.raises(s.Error, match="the device was lost"):
            program.run(inputs)
        spy.fail("vkQueueSubmit", 0)
    assert_close(compile_whole(chain()).run(inputs)["y0"], expected)


@with_spy(int64=0)
def test_a_device_that_cannot_be_used_says_why(_):
    assert "shaderInt64" in s.devices()[1].problem
    with pytest.raises(s.Error, match=r"vulkan:0 .*shaderInt64"):
        compile_whole(chain())


def test_a_forked_child_is_refused():
    program = compile_whole(chain())
    if (child := os.fork()) == 0:
        try:
            program.run({"x0": normal(1, 8)})
        except s.Error as error:
            del program
            os._exit(0 if "forked child" in str(error) else 1)
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "vulkan:7"}, 'expected a device up to vulkan:0, got "vulkan:7"'),
        ({"device": "vulkan:x"}, "expected a device's number"),
        ({"device": "vulkan", "gpu": "fast"}, "one of native, portable"),
        ({"gpu": "portable"}, "expected the device vulkan"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(s.Error, match=message):
        s.compile(chain(), **options)


def test_a_package_is_compiled_without_a_gpu_and_runs_without_the_compiler(tmp_path):
    def without_driver(*command):
        environment = os.environ | {"VK_ICD_FILENAMES": str(tmp_path / "none.json")}
        return subprocess.run(
            [BIN / command[0], *command[1:]], env=environment, capture_output=True, text=True
        )

    package, compiling = (
        tmp_path / "model.sartor",
        ["sartor", "compile", DEMO, "--device", "vulkan"],
    )
    assert "expected a Vulkan driver" in without_driver(*compiling, "-o", package).stderr
    assert "expected a Vulkan driver" in without_driver("sartor", "devices").stdout
    assert without_driver(*compiling, "--gpu", "portable", "-o", package).returncode == 0
    refused = without_driver("sartor-run", package, "--random")
    assert refused.returncode == 1 and "expected a Vulkan driver" in refused.stderr
    assert "libvulkan" not in subprocess.check_output(["ldd", BIN / "sartor-run"], text=True)

    np.savez(tmp_path / "in.npz", **PICTURES)
    run_tool("sartor-run", package, "-i", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    expected = s.compile(s.load(DEMO)).run(PICTURES)["probabilities"]
    assert_close(np.load(tmp_path / "out.npz")["probabilities"], expected, 1e-5, cancels=True)
    report = json.loads(
        run_tool("sartor-run", package, "--bench", "--profile", "--seconds", 0, "--json").stdout
    )
    assert "(software)" in report["device"] and "peak_gflops" not in report
    assert all(0 < kernel["median_ms"] < 1e4 for kernel in report["kernels"])
    assert "vulkan:0" in run_tool("sartor-run", "--devices").stdout
    with pytest.raises(s.Error, match='compiled for, vulkan, got "cpu"'):
        s.load_program(package, device="cpu")


def test_the_c_api_takes_a_device_and_options_without_one(tmp_path):
    class Options(ctypes.Structure):
        _fields_ = (
            ("size", ctypes.c_size_t),
            ("threads", ctypes.c_int32),
            ("cpu", ctypes.c_char_p),
            ("device", ctypes.c_char_p),
        )

    compile_whole(chain()).save(tmp_path / "model.sartor")
    library, program = ctypes.CDLL(str(BUILD / "lib/libsartor_runtime.so")), ctypes.c_void_p()

    def load(size, device):
        options = ctypes.byref(Options(size, 1, None, device))
        status = library.sartor_load(
            bytes(tmp_path / "model.sartor"), options, ctypes.byref(program)
        )
        if status == 0:
            library.sartor_free(program)
        return status == 0

    assert load(ctypes.sizeof(Options), b"vulkan:0") and not load(
        ctypes.sizeof(Options), b"vulkan:9"
    )
    assert load(Options.device.offset, b"vulkan:9")


def test_the_cache_tells_devices_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("SARTOR_CACHE_MB", "64")
    for device in ["cpu", "vulkan", "cpu", "vulkan"]:
        program = s.compile(chain(), device=device, cache=tmp_path / "cache")
        assert {entry.device for entry in program.placement()} == {device}
        assert_close(
            program.run({"x0": np.zeros((1, 8), np.float32)})["y0"],
            np.full((1, 8), 0.125, np.float32),
        )
    assert len(list((tmp_path / "cache").iterdir())) == 2
