"""Times a training step in a process of its own, for any engine and any Python."""

import json
import statistics
import sys
import time
from collections.abc import Callable

from timing import WARM_UP_SHARE, peak_megabytes, times_for

LEARNING_RATE = 1e-4
STEPS = 20


def serve(make_step: Callable[[], Callable[[], float]]) -> None:
    """Reports its start, and then answers each line of seconds with a median."""
    start = time.perf_counter()
    step = make_step()
    losses = [step()]
    start_seconds = time.perf_counter() - start
    losses += [step() for _ in range(3)]
    print(json.dumps({"seconds": start_seconds, "losses": losses}), flush=True)
    for line in sys.stdin:
        times_for(step, float(line) * WARM_UP_SHARE)
        median = statistics.median(times_for(step, float(line)))
        print(json.dumps({"seconds": median, "megabytes": peak_megabytes()}), flush=True)
