"""torch.compile with the back end "sartor": calls, layouts, options and what PyTorch runs."""

import logging
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from backend_support import assert_same, compiled, compiles, fresh_compiler  # noqa: F401
from torch import nn

# ruff: noqa: F811


@torch.library.custom_op("sartor_test::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(torch.empty_like)


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def small_cnn():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 1)]
    return nn.Sequential(*layers).eval()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_results_have_eager_values_and_strides(mode, layout):
    model = small_cnn().to(memory_format=layout)
    x = torch.randn(2, 3, 9, 7).to(memory_format=layout)
    with mode():
        actual, expected = compiled(model)(x), model(x)
    assert_same(actual, expected)
    assert (actual.stride(), actual.requires_grad) == (expected.stride(), expected.requires_grad)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.permute(2, 0, 1),
        lambda x: x[1:, ::2, 1:],
        lambda x: x[:, :1].expand(4, 3, 6),
        lambda x: x[:0],
        lambda x: x[1, 2, 3],
        torch._neg_view,
    ],
)
def test_inputs_in_any_layout(view):
    x = view(torch.randn(4, 5, 6))
    assert_same(compiled(lambda x: x * 2 + 1, strict=False)(x), x * 2 + 1)


def test_permuted_inputs_are_not_copied(monkeypatch):
    monkeypatch.setattr("sartor.torch._layout.dense_copy", lambda *_: pytest.fail("copied"))
    x = torch.randn(4, 5, 6).permute(2, 0, 1)
    assert_same(compiled(torch.exp)(x), x.exp())


def test_results_share_memory_as_in_eager_mode():
    def function(x):
        y = x + 1
        return x[1], y, y.t(), y[:, 2], (x * 2)[:, 1], x.clone(), x + 1, x.sum().expand(3)

    def sharing(x, results):
        owners = [t.untyped_storage().data_ptr() for t in (x, *results)]
        return [(owners.index(o)) for o in owners], [
            (t.stride(), t.storage_offset()) for t in results
        ]

    x = torch.randn(3, 4)
    assert_same(compiled(function)(x), function(x))
    assert sharing(x, compiled(function)(x)) == sharing(x, function(x))


def test_results_outlive_later_calls_and_can_grow():
    function = compiled(lambda x: x + 1)
    results = [function(torch.full((1 << 16,), float(i))) for i in range(3)]
    assert [y[-1].item() for y in results] == [1, 2, 3]
    assert results[0].resize_(1 << 17).shape == (1 << 17,)


def test_writes_to_inputs():
    def function(x, y):
        x[1:].mul_(2)
        old = y.clone()
        y.copy_(x)
        x.copy_(old)
        return x - y

    ours, theirs = [torch.arange(4.0), torch.ones(4)], [torch.arange(4.0), torch.ones(4)]
    for _ in range(2):
        assert_same([compiled(function)(*ours), ours], [function(*theirs), theirs])


def test_writes_to_overlapping_inputs():
    def function(x, y):
        x.add_(1)
        return x * y

    ours, theirs = torch.arange(12.0).view(3, 4), torch.arange(12.0).view(3, 4)
    actual = compiled(function, strict=False)(ours[:, :3], ours[:, 1:])
    assert_same([actual, ours], [function(theirs[:, :3], theirs[:, 1:]), theirs])


def test_dynamic_shapes_compile_once(compiles):
    model = small_cnn()
    function = compiled(lambda x, n: (model(x).flatten(2) * n, x.shape[0] * n), dynamic=True)
    with torch.no_grad():
        for batch, height, width, n in [(2, 9, 7, 5), (4, 12, 20, 6), (7, 30, 5, -2)]:
            x = torch.randn(batch, 3, height, width)
            assert_same(function(x, n), (model(x).flatten(2) * n, batch * n))
    assert len(compiles) == 1


def test_sizes_that_depend_on_data():
    def function(x):
        kept = x[x > 0]
        return twice(kept).exp() + x.max().item()

    for x in (torch.randn(20), -torch.ones(20)):
        assert_same(compiled(function, strict=False)(x), function(x))


def test_branches():
    def function(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    for x in (torch.ones(3), -torch.ones(3)):
        assert_same(compiled(function)(x), function(x))


def test_random_ops_follow_the_seed():
    function = compiled(lambda x: x + torch.rand(1000))
    x = torch.zeros(1000)
    torch.manual_seed(3)
    first, second = function(x), function(x)
    torch.manual_seed(3)
    assert torch.equal(function(x), first) and not torch.equal(first, second)


def test_autocast():
    model, x = nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 4)), torch.randn(5, 32)
    with torch.no_grad(), torch.autocast("cpu"):
        assert_same(compiled(model)(x), model(x), 2e-2)


def mixed(x):
    y = twice(x.sin().t())
    return (y.to(torch.complex128) * 1j).imag.cos() + x.t()


def test_pytorch_runs_what_sartor_lacks(caplog, compiles):
    x = torch.randn(3, 4)
    with caplog.at_level(logging.WARNING, "sartor.torch"):
        for _ in range(2):
            assert_same(compiled(mixed, strict=False)(x), mixed(x))
    (line,) = caplog.messages
    assert (
        f"sartor_test.twice.default at test_backend.py:{mixed.__code__.co_firstlineno + 1}" in line
    )
    assert "complex128" in line
    assert len(compiles) == 2


def test_strict_refuses_what_sartor_lacks():
    with pytest.raises(Exception, match=r"cannot run sartor_test.twice.default at test_backend.py"):
        compiled(mixed)(torch.randn(3, 4))


def test_other_devices_are_left_to_pytorch():
    function = compiled(lambda x, y: (x + 1, y + 1), strict=False)
    on_cpu, elsewhere = function(torch.ones(2), torch.ones(2, device="meta"))
    assert on_cpu.tolist() == [2, 2] and elsewhere.is_meta


def test_a_bad_index_raises_as_in_eager_mode():
    table = nn.Embedding(10, 4).requires_grad_(False)
    function = compiled(lambda indices: table(indices) + 1)
    for index in (10, -1):
        with pytest.raises(IndexError) as raised:
            function(torch.tensor([1, index]))
        assert "test_backend.py:" in raised.value.__notes__[0]
    assert_same(function(torch.tensor([1, 9])), table(torch.tensor([1, 9])) + 1)


def test_assertions_are_kept():
    def function(x):
        torch._assert_async((x > 0).all(), "not positive")
        return x

    compiled(function)(torch.ones(2))
    with pytest.raises(RuntimeError, match="not positive"):
        compiled(function)(torch.zeros(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precison": "fast"}, 'did you mean "precision"'),
        ({"precision": "quick"}, "precision must be"),
        ({"threads": -1}, "threads must be from 0"),
        ({"strict": "no"}, "strict must be a bool"),
        ({"dims": {}}, "expected a keyword argument among"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(Exception, match=message):
        torch.compile(torch.sin, backend="sartor", options=options)(torch.ones(2))


def test_options_reach_the_compiler():
    model, x = nn.Linear(256, 256).requires_grad_(False), torch.randn(64, 256)
    exact, fast = (compiled(model, precision=p, threads=2)(x) for p in ("exact", "fast"))
    assert_same(fast, exact, 2e-2)
    assert not torch.equal(fast, exact)


def test_calls_from_several_threads():
    model = nn.Linear(256, 256).requires_grad_(False)
    function, inputs, results = compiled(model), torch.randn(4, 64, 256).unbind(), {}
    function(inputs[0])

    def work(i):
        results[i] = [function(inputs[i]) for _ in range(20)]

    threads = [threading.Thread(target=work, args=[i]) for i in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert_same(results, {i: [model(x)] * 20 for i, x in enumerate(inputs)})


THREADS = """
import os, torch, sartor.torch
from pathlib import Path

def times():
    tasks = Path("/proc/self/task").iterdir()
    return {task.name: int((task / "schedstat").read_text().split()[0]) for task in tasks}

function, x = torch.compile(torch.mm, backend="sartor"), torch.ones(512, 512)
for threads in (1, 3):
    torch.set_num_threads(threads)
    x.sum(), function(x, x)
    before = times()
    for _ in range(50):
        assert function(x, x)[0, 0] == 512
    busy = sum(t - before.get(name, 0) > 1e6 for name, t in times().items())
    print(busy, times().keys() - before.keys())
"""


def test_pytorchs_threads_do_the_work():
    result = run_python(THREADS, OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")
    assert (result.stdout, result.stderr) == ("1 set()\n3 set()\n", "")


def test_the_entry_point_registers_it(tmp_path):
    import tomllib

    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["torch_dynamo_backends"]["sartor"]
    info = tmp_path / "sartor-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: sartor\nVersion: 0\n")
    (info / "entry_points.txt").write_text(f"[torch_dynamo_backends]\nsartor = {target}\n")
    code = "import torch; print(torch.compile(torch.neg, backend='sartor')(torch.ones(1)).item())"
    result = run_python(code, PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path]))
    assert result.stdout == "-1.0\n", result.stderr


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generate(cache, compiles):
    import transformers

    sizes = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 200}
    counts = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, **counts)).eval()
    prompt = torch.randint(3, 200, (1, 6))
    options = {"max_new_tokens": 12, "min_new_tokens": 12, "cache_implementation": cache}
    options |= {"return_dict_in_generate": True, "output_logits": True}
    expected = model.generate(prompt, **options)
    model.forward = compiled(model.forward)
    actual = model.generate(prompt, **options)
    assert_same([actual.sequences, actual.logits], [expected.sequences, expected.logits])
    assert len(compiles) <= 3
