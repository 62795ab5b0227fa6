"""The structure of the Python package."""

import ast
import graphlib
from pathlib import Path

import sartor


def imported_modules(path):
    """Counts every import statement, in functions and under `TYPE_CHECKING` too."""
    for statement in ast.walk(ast.parse(path.read_text())):
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            module = ".".join(filter(None, ["sartor" * statement.level, statement.module]))
            for alias in statement.names:
                is_module = module == "sartor" and any(path.parent.glob(f"{alias.name}.*"))
                yield f"sartor.{alias.name}" if is_module else module


def test_there_is_no_import_cycle():
    imports = {
        f"sartor.{path.stem}".removesuffix(".__init__"): set(imported_modules(path))
        for path in Path(sartor.__file__).parent.glob("*.py")
        if path.exists()  # A build folder keeps its links to sources that are gone.
    }
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("sartor._graph") < order.index("sartor._ops") < order.index("sartor")
