"""Writes the .pt2 files in tests/python/pt2, with which `make test` checks the importer.

There is one for each module of programs.py. The others hold, for each rule, the smallest recorded
call that reaches it. Run this again after adding a rule.
"""

import io
import json

import numpy as np
import test_opinfo
import torch
from array_formats import zip_bytes
from programs import PROGRAMS, archive
from pt2_files import FOLDER
from recording import graph_json

CALLS_PER_FILE = 64
PLAIN_TYPES = {torch.float32, torch.int64, torch.int32, torch.bool, torch.complex64}
PLAIN_TYPES |= {torch.float64, torch.int8, torch.uint8}


def cost(recording):
    """Prefers one op, and a few dozen elements, since fewer show little."""
    tensors = [*recording.inputs.values(), *recording.expected.values()]
    return len(recording.nodes), abs(sum(x.numel() for x in tensors) - 40)


def is_suitable(recording):
    results = recording.expected.values()
    types = {x.dtype for x in [*recording.inputs.values(), *results]}
    has_values = any(x.numel() for x in results) and not recording.is_arbitrary
    return has_values and types <= PLAIN_TYPES


def chosen_calls():
    """By the table's entry. A call that test_opinfo.py excuses is passed over."""
    candidates = {}
    for name in [*test_opinfo.OPINFOS, *test_opinfo.CASES]:
        for recordings in test_opinfo.recorded(name).values():
            for recording in filter(is_suitable, recordings):
                for entry in map(test_opinfo.table_entry, recording.targets):
                    candidates.setdefault(entry, []).append(recording)
    chosen = {}
    for entry, recordings in sorted(candidates.items()):
        passing = (
            r
            for r in sorted(recordings, key=cost)
            if not test_opinfo.problems([r], "reference", False)
        )
        if found := next(passing, None):
            chosen[entry] = found
    return chosen


def archive_of(recordings):
    graph = json.loads(graph_json(recordings))
    signature = {
        "input_specs": [{"user_input": {"arg": value}} for value in graph["inputs"]],
        "output_specs": [{"user_output": {"arg": value}} for value in graph["outputs"]],
    }
    module = {"graph": graph, "signature": signature, "module_call_graph": [{"signature": None}]}
    program = {"graph_module": module, "range_constraints": {}, "schema_version": {"major": 8}}
    values = {
        "input": [x for recording in recordings for x in recording.inputs.values()],
        "output": [x for recording in recordings for x in recording.expected.values()],
    }
    arrays = {f"0/{kind}/{i}": x.numpy() for kind, xs in values.items() for i, x in enumerate(xs)}
    np.savez(runs := io.BytesIO(), **arrays)
    files = {
        "archive_format": "pt2",
        "models/model.json": json.dumps(program),
        "extra/runs.npz": runs.getvalue(),
    }
    return zip_bytes({f"model/{name}": data for name, data in files.items()})


def main():
    for old in FOLDER.glob("*.pt2"):
        old.unlink()
    for name, program in PROGRAMS.items():
        (FOLDER / f"{name}.pt2").write_bytes(archive(program))
    chosen = chosen_calls()
    calls = list({id(recording): recording for recording in chosen.values()}.values())
    for number, first in enumerate(range(0, len(calls), CALLS_PER_FILE)):
        content = archive_of(calls[first : first + CALLS_PER_FILE])
        (FOLDER / f"rules_{number}.pt2").write_bytes(content)
    print(f"{len(calls)} calls reach {len(chosen)} rules")


if __name__ == "__main__":
    main()
