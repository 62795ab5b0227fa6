"""Writes everything that follows from the op records."""

import argparse
from pathlib import Path

import cpp
import python
from records import read_ops


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path, help="the JSON that llvm-tblgen dumps")
    parser.add_argument("build", type=Path, help="the build folder")
    arguments = parser.parse_args()
    ops = read_ops(arguments.records)
    files = {
        "include/sartor/ops.h": cpp.public_header(ops),
        "src/graph/ops.h": cpp.internal_header(ops),
        "src/graph/ops.cpp": cpp.glue(ops),
        "python/sartor/_ops.py": python.module(ops),
        "docs/ops.md": python.reference(ops),
    }
    for name, text in files.items():
        path: Path = arguments.build / name
        # A file that has not changed keeps its time, so that what includes it is not rebuilt.
        if not path.exists() or path.read_text() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


if __name__ == "__main__":
    main()
