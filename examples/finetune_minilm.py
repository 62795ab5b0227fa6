"""Fine-tunes MiniLM, imported from ONNX, to tell praise from complaint, and exports it again.

It needs the packages of requirements/models.txt, and downloads the model. The reviews are
model-written and model-labelled: they show the steps, and are too few to make a good classifier.
"""

import argparse
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer

import sartor

MODEL = "Xenova/all-MiniLM-L6-v2"
THINGS = ["kettle", "jacket", "hotel room", "novel", "printer", "bicycle", "soup", "concert"]
REVIEWS = [
    ("The {} was a letdown.", "The {} was a delight."),
    ("I would not recommend this {} to anyone.", "I would recommend this {} to anyone."),
    ("I regret paying for the {}.", "I do not regret paying for the {}."),
    ("What a dreadful {}!", "What a splendid {}!"),
]


@cache
def tokenizer() -> Any:
    return Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()


def encode(things: list[str]) -> dict[str, NDArray[np.int64]]:
    texts = [review.format(thing) for thing in things for pair in REVIEWS for review in pair]
    encoded = tokenizer().encode_batch(texts, padding=Padding())
    return {
        "input_ids": np.array([text.ids for text in encoded], np.int64),
        "attention_mask": np.array([text.attention_mask for text in encoded], np.int64),
        "token_type_ids": np.array([text.type_ids for text in encoded], np.int64),
        "labels": np.arange(len(texts)) % 2,
    }


def with_classifier(graph: sartor.Graph) -> None:
    """Adds the functions "classify" and "train"."""
    weights = [graph.make_variable(name) for name in graph.weights if "embeddings" not in name]
    head = graph.variable("head", np.zeros((384, 2), np.float32))
    mask = sartor.astype(graph.tensor("attention_mask"), "float32")[..., None]
    pooled = sartor.sum(graph.tensor("last_hidden_state") * mask, 1) / sartor.sum(mask, 1)
    logits = pooled @ head
    graph.function("classify").output("logits", logits)

    train = graph.function("train")
    loss = sartor.softmax_cross_entropy(logits, train.input("labels", ["batch_size"], "int64"))
    train.output("loss", loss)
    of_head, *of_weights = sartor.clip_by_global_norm(sartor.gradients(loss, [head, *weights]), 1)
    sartor.adamw(train, [head], [of_head], 5e-3)
    sartor.adamw(train, weights, of_weights, 5e-5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the ONNX file to write")
    parser.add_argument("--steps", type=int, default=24)
    arguments = parser.parse_args()
    graph = sartor.load(hf_hub_download(MODEL, "onnx/model.onnx"))
    with_classifier(graph)
    program = sartor.compile(graph)

    for step in range(arguments.steps):
        first = step % 3 * 2
        loss = program.run(encode(THINGS[first : first + 2]), "train")["loss"]
        print(f"step {step + 1} of {arguments.steps}  loss {loss:.3f}")
    held_out = encode(THINGS[6:])
    labels = held_out.pop("labels")
    accuracy = np.mean(program.run(held_out, "classify")["logits"].argmax(1) == labels)
    print(f"held-out accuracy {accuracy:.2f}")
    sartor.export_graph(
        graph, "onnx", arguments.out, variables=program.variables, function="classify"
    )


if __name__ == "__main__":
    main()
