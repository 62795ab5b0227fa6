"""Core ML packages, built with coremltools. A family's file under mil/ lists only its cases."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from single_nodes import Given

logging.getLogger("coremltools").setLevel(logging.ERROR)
with warnings.catch_warnings(action="ignore"):
    import coremltools as ct
    from coremltools.converters.mil import Builder
    from coremltools.converters.mil.mil import get_new_symbol, types

mb = Builder


@dataclass
class Case:
    op: str
    build: Callable
    """Takes a MIL variable for each array."""
    expected: Callable
    """The outside value. Takes the arrays, with floats in float64."""
    arrays: list
    opset: int = 15
    flexible: tuple = (0,)
    """The axes of the first array that are also tried with a range of sizes."""
    tolerance: float = 2e-6
    options: dict = field(default_factory=dict)
    """For the converter."""


def case(op, expected, x=None, /, *, opset=15, flexible=(0,), tolerance=2e-6, **arguments):
    """One op. Its inputs are `x` and what is `Given`, alone or in a tuple."""
    arguments = ({} if x is None else {"x": Given(x)}) | arguments
    listed = [one for v in arguments.values() for one in (v if isinstance(v, tuple) else [v])]
    arrays = [one.array for one in listed if isinstance(one, Given)]

    def build(*inputs):
        remaining = iter(inputs)

        def bound(value):
            if isinstance(value, tuple):
                return tuple(map(bound, value))
            return next(remaining) if isinstance(value, Given) else value

        return getattr(mb, op)(**{name: bound(value) for name, value in arguments.items()})

    return Case(op, build, expected, arrays, opset, flexible, tolerance)


def ints(*values):
    return np.array(values, np.int32)


def target(opset):
    return getattr(ct.target, f"iOS{opset}")


def tensor(*shape, dtype="float32"):
    """A size of None is flexible."""
    sizes = [get_new_symbol() if size is None else size for size in shape]
    return mb.TensorSpec(sizes, types.numpy_type_to_builtin_type(np.dtype(dtype)))


def state(*shape):
    return mb.StateTensorSpec(shape, types.fp16)


def mil_program(build, inputs, opset):
    """`inputs` maps names to specs. `build` takes them in order, and gives outputs y0, y1, ..."""
    from coremltools.converters.mil.mil import Function, Program

    with Function(inputs, opset_version=target(opset)) as function:
        results = build(*function.inputs.values())
        results = results if isinstance(results, list | tuple) else [results]
        function.set_outputs([mb.identity(x=y, name=f"y{i}") for i, y in enumerate(results)])
    program = Program()
    program.add_function("main", function)
    return program


def convert(build, inputs, opset=15, /, **options):
    """By default with no passes, so that the package holds the ops as they were built."""
    defaults = {"compute_precision": ct.precision.FLOAT32, "pass_pipeline": ct.PassPipeline.EMPTY}
    with warnings.catch_warnings(action="ignore"):
        return ct.convert(
            mil_program(build, inputs, opset),
            minimum_deployment_target=target(opset),
            skip_model_load=True,
            **defaults | options,
        )


def package(folder, *arguments, name="model", **options):
    convert(*arguments, **options).save(folder / f"{name}.mlpackage")
    return folder / f"{name}.mlpackage"


def convert_case(case, is_flexible):
    inputs = {}
    for i, array in enumerate(case.arrays):
        free = case.flexible if is_flexible and i == 0 else ()
        shape = [None if axis in free else size for axis, size in enumerate(array.shape)]
        inputs[f"x{i}"] = tensor(*shape, dtype=array.dtype)
    described = [
        ct.TensorType(name, [s if isinstance(s, int) else ct.RangeDim(1, 99) for s in x.sym_shape])
        for name, x in inputs.items()
    ]
    options = {"inputs": described} if is_flexible else {}
    return convert(case.build, inputs, case.opset, **options | case.options)


def ops_in(model):
    def walk(block):
        for operation in block.operations:
            yield operation.type
            for inner in operation.blocks:
                yield from walk(inner)

    functions = model.get_spec().mlProgram.functions.values()
    return {
        op for f in functions for block in f.block_specializations.values() for op in walk(block)
    }
