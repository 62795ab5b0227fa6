"""Random ops cannot give PyTorch's values, so their distributions are compared."""

from collections.abc import Callable

import numpy as np
import pytest
import torch
from recording import graph_json, record
from torch.nn import functional

import sartor
from sartor import _native

COUNT = 20000
# Each takes a vector of COUNT elements that are all 0.3.
DRAWS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "rand": torch.rand_like,
    "randn": torch.randn_like,
    "randint": lambda x: torch.randint(-3, 4, x.shape),
    "wide_randint": lambda x: torch.randint(2**40, x.shape),
    "randperm": lambda x: torch.randperm(COUNT) - torch.arange(COUNT),
    "uniform": lambda x: x.uniform_(-2, 5),
    "normal": lambda x: torch.normal(x, x * 2),
    "log_normal": lambda x: x.log_normal_(0.5, 0.7),
    "exponential": lambda x: x.exponential_(3),
    "geometric": lambda x: x.geometric_(0.3),
    "cauchy": lambda x: x.cauchy_(1, 2),
    "bernoulli": torch.bernoulli,
    "bernoulli_out": lambda x: torch.bernoulli(x, out=torch.zeros(COUNT)),
    "bernoulli_number": lambda x: x.bernoulli_(0.8),
    "bernoulli_tensor": lambda x: x.bernoulli_(x * 2),
    "multinomial": lambda x: torch.multinomial(torch.arange(4.0), COUNT, True),
    "multinomial_pairs": lambda x: torch.multinomial(x[:, None] * torch.arange(4), 2)[:, 1],
    "dropout": lambda x: functional.dropout(x, 0.2),
    "native_dropout": lambda x: torch.add(*torch.native_dropout(x, 0.2, True)),
    "channel_dropout": lambda x: functional.dropout1d(x[None, :, None].expand(1, -1, 3), 0.2).sum(
        -1
    ),
    "alpha_dropout": lambda x: functional.alpha_dropout(x, 0.2, True),
    "rrelu": lambda x: functional.rrelu(-x, training=True),
    "attention_dropout": lambda x: functional.scaled_dot_product_attention(
        x[:, None], x[:3, None], x[:3, None], dropout_p=0.4
    ),
}


@pytest.mark.parametrize("name", DRAWS)
def test_distribution(name: str) -> None:
    torch.manual_seed(0)
    x = torch.full((COUNT,), 0.3)
    recording = record(lambda: DRAWS[name](x), "export")
    graph = sartor.Graph()
    graph._handle, refused = _native.import_fx(graph_json([recording]), [], {})
    assert refused == []
    inputs = {key: value.numpy() for key, value in recording.inputs.items()}
    program = sartor.compile(graph, threads=1)
    first, second = (program.run(inputs | {"seed": np.array(s)})["output_0"] for s in (1, 2))
    assert not np.array_equal(first, second)
    (expected,) = (np.sort(value.numpy().ravel()) for value in recording.expected.values())
    # The Kolmogorov-Smirnov distance, between the steps of a discrete distribution. By chance it
    # passes 0.03 once in ten million times.
    points = np.concatenate([expected - 1e-4, expected + 1e-4])
    shares = [
        np.searchsorted(values, points) / COUNT for values in (np.sort(first.ravel()), expected)
    ]
    assert np.abs(shares[0] - shares[1]).max() < 0.03
