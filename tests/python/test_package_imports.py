"""The structure of the Python package."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import sartor

PACKAGE = Path(sartor.__file__).parent


def imported_modules(path):
    """Counts every import statement, in functions and under `TYPE_CHECKING` too."""
    for statement in ast.walk(ast.parse(path.read_text())):
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            module = ".".join(filter(None, ["sartor" * statement.level, statement.module]))
            for alias in statement.names:
                is_module = module == "sartor" and any(PACKAGE.glob(f"{alias.name}.*"))
                yield f"sartor.{alias.name}" if is_module else module


def test_there_is_no_import_cycle():
    def name_of(path):
        return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)

    imports = {
        name_of(path).removesuffix(".__init__"): set(imported_modules(path))
        for path in PACKAGE.rglob("*.py")
        if path.exists()  # A build folder keeps its links to sources that are gone.
    }
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("sartor._graph") < order.index("sartor._ops") < order.index("sartor")


def output_of_script(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True)


def test_import_leaves_out_what_a_run_does_not_need():
    modules = output_of_script("import sartor, sys; print(*sys.modules)").split()
    late = ["sartor._analysis", "sartor._export", "sartor._quantize", "sartor._targets"]
    assert "sartor._program" in modules
    assert not {*late, "concurrent.futures", "difflib", "ml_dtypes", "onnx"} & {*modules}


def test_every_public_name_is_there_after_import():
    script = """
import sartor
assert {*sartor.__all__} <= {*dir(sartor)}
assert not hasattr(sartor, "native_options")
from sartor import *
print(inspect.__module__, Violation.__module__, export_graph is sartor.export_graph)
"""
    assert output_of_script(script) == "sartor._analysis sartor._targets True\n"
