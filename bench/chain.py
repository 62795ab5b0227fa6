"""Shows that the time to load and compile grows linearly with the number of nodes."""

import time

import numpy as np
import onnx
from onnx import helper, numpy_helper

import sartor

LENGTHS = [5_000, 50_000]
ROUNDS = 3
# Ops that stitch into long kernels, and ops that mostly get a kernel each.
CHAINS = {
    "elementwise": ["Add", "Relu", "Mul", "Neg"],
    "mixed": ["Relu", "MatMul", "Transpose", "Softmax", "Transpose", "Add", "Tanh"],
}


def chain(ops: list[str], length: int) -> bytes:
    nodes, weights = [], []
    for i in range(length):
        op, inputs = ops[i % len(ops)], [f"v{i}"]
        if op in ("Add", "Mul", "MatMul"):
            shape = (16, 16) if op == "MatMul" else (16,)
            values = np.random.default_rng(i).standard_normal(shape, np.float32)
            weights.append(numpy_helper.from_array(values, f"w{i}"))
            inputs.append(f"w{i}")
        nodes.append(helper.make_node(op, inputs, [f"v{i + 1}"]))
    first = helper.make_tensor_value_info("v0", onnx.TensorProto.FLOAT, ["n", 16])
    graph = helper.make_graph(
        nodes, "chain", [first], [onnx.ValueInfoProto(name=f"v{length}")], weights
    )
    model: bytes = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 20)]
    ).SerializeToString()
    return model


def seconds_to_compile(model: bytes) -> float:
    start = time.perf_counter()
    sartor.compile(sartor.load(model), cache=False)
    return time.perf_counter() - start


def main() -> None:
    print(f"| chain | {' | '.join(f'{n:,} nodes' for n in LENGTHS)} | ratio |\n|---|---|---|---|")
    for name, ops in CHAINS.items():
        models = [chain(ops, length) for length in LENGTHS]
        rounds = [[seconds_to_compile(model) for model in models] for _ in range(ROUNDS)]
        short, long = np.min(rounds, axis=0)
        print(f"| {name} | {short:.2f} s | {long:.2f} s | {long / short:.1f} |")


if __name__ == "__main__":
    main()
