"""Optimisers, checkpoints, and the processes that mpirun started."""

import os
from collections.abc import Callable, Sequence
from numbers import Real

from sartor import _native
from sartor._call_site import call_site
from sartor._graph import (
    Graph,
    Operand,
    Tensor,
    checked_graph,
    checked_path,
    handle_of,
    native_operand,
)
from sartor._native import Error
from sartor._program import Program


def _optimize(
    optimizer: Callable[..., None],
    function: Graph,
    variables: Sequence[Tensor],
    gradients: Sequence[Tensor],
    learning_rate: Operand,
    **options: float,
) -> None:
    for name, value in options.items():
        if not isinstance(value, Real):
            raise Error(f"{call_site()}: {name} must be a number, got {value!r}")
    for listed in variables, gradients:
        if not isinstance(listed, list | tuple):
            raise Error(f"{call_site()}: expected a list of tensors, got {type(listed).__name__}")
    if learning_rate is None:
        raise Error(f"{call_site()}: learning_rate must be a number or a scalar, got None")
    optimizer(
        checked_graph(function)._handle,
        [handle_of(variable, "each variable") for variable in variables],
        [handle_of(gradient, "each gradient") for gradient in gradients],
        native_operand(learning_rate, "learning_rate"),
        call_site(),
        *options.values(),
    )


def sgd(
    function: Graph,
    variables: Sequence[Tensor],
    gradients: Sequence[Tensor],
    learning_rate: Operand,
    *,
    momentum: float = 0.0,
    weight_decay: float = 0.0,
    nesterov: bool = False,
) -> None:
    """Makes the runs of `function` update `variables` by gradient descent.

    learning_rate: a number, or a scalar such as an input.
    weight_decay: adds this multiple of each variable to its gradient.
    """
    options = {"momentum": momentum, "weight_decay": weight_decay, "nesterov": bool(nesterov)}
    _optimize(_native.sgd, function, variables, gradients, learning_rate, **options)


def adam(
    function: Graph,
    variables: Sequence[Tensor],
    gradients: Sequence[Tensor],
    learning_rate: Operand,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    weight_decay: float = 0.0,
) -> None:
    """Like `sgd`, with Adam. It keeps its state in further variables."""
    options = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "weight_decay": weight_decay}
    _optimize(_native.adam, function, variables, gradients, learning_rate, **options)


def adamw(
    function: Graph,
    variables: Sequence[Tensor],
    gradients: Sequence[Tensor],
    learning_rate: Operand,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    weight_decay: float = 0.01,
) -> None:
    """Like `adam`, but takes the share weight_decay * learning_rate off each variable itself."""
    options = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "weight_decay": weight_decay}
    _optimize(_native.adamw, function, variables, gradients, learning_rate, **options)


def _program_handle(program: object) -> _native.Program:
    if not isinstance(program, Program):
        raise Error(f"expected a Program, such as `compile` gives, got {type(program).__name__}")
    return program._handle


def save_checkpoint(program: Program, path: str | os.PathLike[str]) -> None:
    """Writes all variables as they are between two runs, as safetensors.

    It replaces `path` only once the whole file is on the disk.
    """
    _native.save_checkpoint(_program_handle(program), checked_path(path))


def load_checkpoint(program: Program, path: str | os.PathLike[str]) -> None:
    """Sets all variables. A file that has any other names, types or shapes changes none."""
    _native.load_checkpoint(_program_handle(program), checked_path(path))


def mpi_rank() -> int:
    """This process's number among those that `mpirun` started, or 0."""
    return _native.mpi_rank()


def mpi_size() -> int:
    """How many processes `mpirun` started, or 1."""
    return _native.mpi_size()
