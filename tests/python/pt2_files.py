"""Reads, changes and checks the .pt2 files that tests/torch/write_archives.py writes."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
from array_formats import zip_bytes
from support import assert_close

import sartor

FOLDER = Path(__file__).parent / "pt2"


def archive_files(content):
    """By their names inside the archive's one folder."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def fixture(name):
    return (FOLDER / f"{name}.pt2").read_bytes()


def changed(name, change, file="models/model.json"):
    """The fixture after `change` has edited one of its JSON files, or with no file, their dict."""
    files = archive_files(fixture(name))
    edited = json.loads(files[file]) if file else files
    change(edited)
    if file:
        files[file] = json.dumps(edited)
    return zip_bytes({f"model/{name}": data for name, data in files.items()}, zipfile.ZIP_STORED)


def stored_runs(content):
    """Each run's inputs and eager mode's outputs, in order."""
    runs = {}
    for key, array in np.load(io.BytesIO(archive_files(content)["extra/runs.npz"])).items():
        run, kind, _ = key.split("/")
        runs.setdefault(run, {"input": [], "output": []})[kind].append(array)
    return [(run["input"], run["output"]) for run in runs.values()]


def check_runs(content, program=None):
    program = program or sartor.compile(sartor.load(content))
    for inputs, expected in stored_runs(content):
        outputs = program.run(dict(zip(program.inputs, inputs, strict=True)))
        for (name, actual), wanted in zip(outputs.items(), expected, strict=True):
            try:
                assert_close(actual, wanted, 1e-5, atol=1e-6, cancels=True)
            except AssertionError as error:
                error.add_note(f"in the output {name}")
                raise
