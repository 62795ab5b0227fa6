"""Times each case at two sizes beside its peer, and lists those that are slow or grow too fast."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from sweep.families import CASES
from sweep.interfaces import COMMANDS, LIBRARIES, through
from sweep.measure import MIN_RATIO, Measurement, excess_growth, measure

SCALES = {"small": 1, "large": 10}
HEADER = (
    "| case | small, µs | peer | ratio | large, µs | peer | ratio | growth | MB |\n"
    "|---|--:|--:|--:|--:|--:|--:|--:|--:|"
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="sweep", description=__doc__)
    parser.add_argument("filters", nargs="*", help="time only the names that hold one of these")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--through",
        choices=LIBRARIES + COMMANDS,
        help="run the cases that are written for Python through this interface, where it can",
    )
    parser.add_argument("--list", action="store_true", help="print the names, and time nothing")
    return parser.parse_args()


def measure_case(name: str, arguments: argparse.Namespace, folder: Path) -> list[Measurement]:
    """One for each of `SCALES`, or none if the chosen interface cannot run the case."""
    found = []
    for n in SCALES.values():
        problem = CASES[name](n)
        moved = through(arguments.through, problem) if arguments.through else problem
        if not moved:
            return []
        found.append(measure(moved, arguments.threads, folder))
    return found


def table_row(name: str, small: Measurement, large: Measurement) -> str:
    times = [
        f"{each.seconds * 1e6:.1f} | {each.peer_seconds * 1e6:.1f} | {each.ratio:.2f}"
        for each in (small, large)
    ]
    memory = "" if large.megabytes is None else f"{large.megabytes:.0f}"
    return f"| {name} | {' | '.join(times)} | {large.seconds / small.seconds:.1f} | {memory} |"


def print_list(title: str, entries: list[str]) -> None:
    print(f"\n{title}:" + ("".join(f"\n- {entry}" for entry in entries) or " none"))


def main() -> None:
    arguments = parse_arguments()
    filters = [part.lower() for part in arguments.filters or [""]]
    names = [name for name in CASES if any(part in name.lower() for part in filters)]
    if not names:
        sys.exit(f"expected a filter that matches a case of --list, got {arguments.filters}")
    if arguments.list:
        return print("\n".join(names))
    # JAX has no option for its number of threads.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])

    print(HEADER)
    measured: dict[str, Measurement] = {}
    growing, wrong = [], []
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            try:
                both = measure_case(name, arguments, Path(folder))
            except Exception as error:  # Each engine has its own types of error.
                wrong.append(f"{name}: {error}")
                continue
            if not both:
                continue
            small, large = both
            print(table_row(name, small, large), flush=True)
            measured |= {f"{name} (small)": small, f"{name} (large)": large}
            if excess := excess_growth(small, large, SCALES["large"]):
                growing.append(f"{name}: {', '.join(excess)}")

    by_ratio = sorted(measured.items(), key=lambda entry: entry[1].ratio)
    if by_ratio:
        median = by_ratio[len(by_ratio) // 2][1].ratio
        print(f"\nThe median of {len(by_ratio)} ratios is {median:.2f}.")
    slow = [f"{name}: {each.ratio:.2f}" for name, each in by_ratio if each.ratio < MIN_RATIO]
    print_list(f"Under {MIN_RATIO}x the peer's speed", slow)
    print_list("Growing faster than the work, at ten times the size", growing)
    wrong += [f"{name}: other results" for name, each in measured.items() if not each.agrees]
    print_list("Failed, or differing from the peer", wrong)
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
