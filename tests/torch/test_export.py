"""What the installed PyTorch exports, as a file and from a live module."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from programs import PROGRAMS, Decoder, Function, archive
from pt2_files import check_runs
from support import BUILD, ROOT, assert_close

import sartor


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_runs_match_eager_mode(name):
    check_runs(archive(PROGRAMS[name]))


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: (x,), lambda x: {"ids": x}])
def test_a_live_module_trains_with_pytorchs_gradients(wrap):
    module, ids = Decoder(), torch.randint(0, 10, (2, 5))
    graph = sartor.torch.import_module(module, wrap(ids))
    parameters = dict(module.named_parameters())
    variables = [graph.make_variable(name) for name in parameters]
    loss = sartor.sum(sartor.square(graph.tensor("logits")))
    for name, gradient in zip(parameters, sartor.gradients(loss, variables), strict=True):
        graph.output(f"d {name}", gradient)
    outputs = sartor.compile(graph).run({"ids": ids.numpy()})
    module(ids)["logits"].square().sum().backward()
    for name, parameter in parameters.items():
        assert_close(outputs[f"d {name}"], parameter.grad.numpy(), 1e-4, cancels=True)


def test_dropout_draws_anew_in_each_run():
    graph = sartor.torch.import_module(torch.nn.Dropout(0.25), torch.ones(4000))
    program = sartor.compile(graph)
    first, second = (program.run({"input": np.ones(4000, "f")})["output"] for _ in range(2))
    assert (first != second).any()
    assert abs((first == 0).mean() - 0.25) < 0.05


def test_an_error_names_the_users_line():
    module = Function(lambda x: torch.special.airy_ai(x))
    with pytest.raises(sartor.Error, match=r"\.py:\d+: node .*airy_ai"):
        sartor.torch.import_module(module, torch.ones(2))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", ["weights", "module", "script"])
def test_other_pytorch_files_get_the_line_that_exports_them(kind, tmp_path):
    module, path = torch.nn.Linear(2, 2), tmp_path / "model.pt"
    if kind == "script":
        if not hasattr(torch.jit, "script"):
            pytest.skip("this PyTorch has no TorchScript")
        torch.jit.script(module).save(path)
    else:
        torch.save(module if kind == "module" else module.state_dict(), path)
    with pytest.raises(sartor.Error, match=r"torch\.export\.save"):
        sartor.load(path)


def test_the_manuals_samples_run(tmp_path):
    code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/pytorch.md").read_text(), re.S))
    output = subprocess.check_output(
        [sys.executable, "-c", f"import numpy as np, sartor.torch\n{code}"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(BUILD / "python")},
        text=True,
    )
    assert output.splitlines() == re.findall(r"# prints (.*)", code)


def test_importing_sartor_leaves_pytorch_alone():
    subprocess.check_call(
        [sys.executable, "-c", "import sys, sartor; exit('torch' in sys.modules)"]
    )
