"""An engine in a process of its own, which is stopped while another is timed."""

import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from engines import Loader
from numpy.typing import NDArray
from suite import Arrays
from timing import WARM_UP_SHARE, peak_megabytes, times_for

SETTLING_SECONDS = 0.01
IDLE_SECONDS = 0.1


@dataclass
class Start:
    """What an engine's load and first runs showed."""

    version: str
    load_seconds: float
    peak_megabytes: float
    idle_cores: float
    """The share of a core that it uses while it waits for the next run."""
    outputs: list[NDArray[Any]]


def serve(
    load: Loader, model: Path, make_inputs: Callable[[], Arrays], threads: int, pipe: Connection
) -> None:
    inputs = make_inputs()
    start = time.perf_counter()
    version, run = load(model, threads)
    load_seconds = time.perf_counter() - start
    run(inputs)
    outputs = run(inputs)
    time.sleep(SETTLING_SECONDS)
    start = time.process_time()
    time.sleep(IDLE_SECONDS)
    idle = (time.process_time() - start) / IDLE_SECONDS
    peak = peak_megabytes()
    pipe.send(Start(version, load_seconds, peak, idle, [np.array(x) for x in outputs]))

    while seconds := pipe.recv():
        times_for(lambda: run(inputs), seconds * WARM_UP_SHARE)
        pipe.send(statistics.median(times_for(lambda: run(inputs), seconds)))


class Worker:
    def __init__(
        self, load: Loader, model: Path, make_inputs: Callable[[], Arrays], threads: int
    ) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        arguments = (load, model, make_inputs, threads, far_end)
        self.process = context.Process(target=serve, args=arguments)
        self.process.start()
        far_end.close()
        self.start: Start = self.pipe.recv()
        self.medians: list[float] = []
        self.signal(signal.SIGSTOP)

    def signal(self, number: int) -> None:
        assert self.process.pid
        os.kill(self.process.pid, number)

    def time_round(self, seconds: float) -> None:
        self.signal(signal.SIGCONT)
        self.pipe.send(seconds)
        self.medians.append(self.pipe.recv())
        self.signal(signal.SIGSTOP)


@contextmanager
def started(
    entrants: Iterable[tuple[Loader, Path]], make_inputs: Callable[[], Arrays], threads: int
) -> Iterator[list[Worker]]:
    workers: list[Worker] = []
    try:
        for load, model in entrants:
            workers.append(Worker(load, model, make_inputs, threads))
        yield workers
    finally:
        for worker in workers:
            worker.process.kill()
