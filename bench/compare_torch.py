"""Times inference through `torch.compile(backend="sartor")`, beside eager mode and Inductor.

Each engine has a process, which is stopped while another is timed. Rounds are interleaved, and
each engine's best median counts. Both compilers start with empty caches.
"""

import argparse
import json
import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from timing import times_for
from training import Worker

PEERS = ["eager", "inductor"]


def prepared(engine: str, name: str) -> Callable[[], object]:
    import torch
    from torch_models import example

    model = example(name)
    torch.compiler.reset()
    module = model.module if engine == "eager" else torch.compile(model.module, backend=engine)
    return lambda: module(**model.inputs)


def serve(engine: str, threads: int) -> None:
    """Takes a line with a model's name, and then a line with the seconds of each round."""
    import torch
    from torch_models import HELD_OUT, TUNED

    if engine == "sartor":
        import sartor.torch  # noqa: F401
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    print(json.dumps({"tuned": list(TUNED), "held-out": list(HELD_OUT)}), flush=True)
    for line in map(str.strip, sys.stdin):
        if line in TUNED | HELD_OUT:
            run = prepared(engine, line)
            start = time.perf_counter()
            run()
            seconds = time.perf_counter() - start
        else:
            run()
            seconds = statistics.median(times_for(run, float(line)))
        print(json.dumps({"seconds": seconds}), flush=True)


def first_call(worker: Worker, name: str) -> float:
    worker.rounds.clear()
    worker.process.send_signal(signal.SIGCONT)
    print(name, file=worker.process.stdin, flush=True)
    return float(worker.report()["seconds"])


def compare(workers: dict[str, Worker], names: list[str], arguments: argparse.Namespace) -> None:
    ours, ratios = workers["sartor"], dict[str, list[float]]()
    for name in names:
        first = {engine: first_call(worker, name) for engine, worker in workers.items()}
        for _ in range(arguments.rounds):
            for worker in workers.values():
                worker.time_round(arguments.seconds)
        row = {peer: workers[peer].seconds / ours.seconds for peer in arguments.peers}
        if "inductor" in first:
            row["first call"] = first["sartor"] / first["inductor"]
        cells = [f"{ours.seconds * 1e3:.1f}", f"{first['sartor']:.1f}"]
        print(
            "|", " | ".join([name, *cells, *(f"{x:.2f}x" for x in row.values())]), "|", flush=True
        )
        for column, ratio in row.items():
            ratios.setdefault(column, []).append(ratio)
    means = [f"**{statistics.geometric_mean(column):.2f}x**" for column in ratios.values()]
    print("|", " | ".join(["geometric mean", "", "", *means]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", default=["tuned", "held-out"])
    parser.add_argument("--models", nargs="+", help="in place of the groups")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.3)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        return serve(arguments.serve, arguments.threads)
    columns = ["model", "Sartor ms", "first call, s", *(f"vs {peer}" for peer in arguments.peers)]
    columns += ["first call vs Inductor's"] * ("inductor" in arguments.peers)
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    workers: dict[str, Worker] = {}
    with tempfile.TemporaryDirectory() as caches:
        os.environ.update(SARTOR_CACHE_DIR=f"{caches}/sartor", TORCHINDUCTOR_CACHE_DIR=caches)
        try:
            for engine in ["sartor", *arguments.peers]:
                os.environ["TORCHINDUCTOR_FREEZING"] = str(int(engine == "inductor"))
                flags: list[Any] = [f"--serve={engine}", f"--threads={arguments.threads}"]
                workers[engine] = Worker([sys.executable, __file__, *flags])
            groups = workers["sartor"].start
            chosen = [groups[group] for group in arguments.groups]
            for names in [arguments.models] if arguments.models else chosen:
                compare(workers, names, arguments)
        finally:
            for worker in workers.values():
                worker.process.kill()


if __name__ == "__main__":
    main()
