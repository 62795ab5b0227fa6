"""Checks and times one problem, and judges how a case grows."""

import ctypes
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from timing import peak_megabytes

from sweep.interfaces import Engine, open_engines
from sweep.problems import Problem

MIN_RATIO = 0.9
MIN_ROUNDS, MAX_ROUNDS = 2, 7
# Further rounds are for a case that looks slow, and stop after this long.
MAX_SECONDS = 0.6
# A peak is not exact to less than a huge page.
MIN_MEGABYTES = 2


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peer_seconds: float
    megabytes: float | None
    """What the first run adds to the process's peak; None for a run in another process."""
    agrees: bool

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def agree(ours: Any, theirs: Any, tolerance: float) -> bool:
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(
            agree(a, b, tolerance) for a, b in zip(ours, theirs, strict=True)
        )
    actual, wanted = np.asarray(ours), np.asarray(theirs)
    if actual.shape != wanted.shape or np.array_equal(actual, wanted):
        return actual.shape == wanted.shape
    if wanted.dtype.kind in "OU":
        return False
    wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
    actual, wanted = actual.astype(wide), wanted.astype(wide)
    return bool(np.abs(actual - wanted).max() <= tolerance * np.abs(wanted).max())


def first_run(engine: Engine) -> tuple[list[Any], float]:
    """Its results, and the megabytes that it took."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = peak_megabytes()
    return engine.results(), peak_megabytes() - before


def wait_for_spinning_threads() -> None:
    """An engine's workers spin for a while after a run, and would take the other's cores."""
    pause = 0.001
    for _ in range(500):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 5:
            return


def best_times(ours: Engine, theirs: Engine) -> tuple[float, float]:
    """The best of interleaved rounds."""
    best = [float("inf")] * 2
    deadline = time.perf_counter() + MAX_SECONDS
    for done in range(1, MAX_ROUNDS + 1):
        for i, engine in enumerate((ours, theirs)):
            wait_for_spinning_threads()
            best[i] = min(best[i], engine.time_round())
        if (done >= MIN_ROUNDS and best[0] <= best[1]) or time.perf_counter() > deadline:
            break
    return best[0], best[1]


def measure(problem: Problem, threads: int, folder: Path) -> Measurement:
    with open_engines(problem, threads, folder) as (ours, theirs):
        results, megabytes = first_run(ours)
        agrees = agree(results, theirs.results(), problem.tolerance)
        del results
        is_here = problem.interface == "python"
        return Measurement(*best_times(ours, theirs), megabytes if is_here else None, agrees)


def excess_growth(small: Measurement, large: Measurement, work: int) -> list[str]:
    """What grows faster than the work, which is `work` times as much for `large`.

    Larger data leaves a cache, so twice the work's growth passes. Up to four times passes if the
    peer grows as much. A quadratic cost is beyond both.
    """
    found = []
    limit = work * min(max(2, large.peer_seconds / small.peer_seconds / work), 4)
    if (growth := large.seconds / small.seconds) > limit:
        found.append(f"time {growth:.0f}x")
    if small.megabytes is not None and large.megabytes is not None:
        growth = large.megabytes / max(small.megabytes, MIN_MEGABYTES)
        found += [f"memory {growth:.0f}x"] if growth > 2 * work else []
    return found
