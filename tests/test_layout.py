"""The rules of docs/design.md that a program can check."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from tests.processes import ROOT

LAYER = [file for file in ROOT.glob("fastml/**/*.py") if "kernels" not in file.parts[-4:]]
SOURCES = [*LAYER, *ROOT.glob("kernels/**/*.py")]
BORROWERS = {"_sklearn.py", "internals.py"}
# Public in spite of the underscore: named tuples' methods, and Dask's description of a frame.
DOCUMENTED = {"_replace", "_asdict", "_meta"}


def nodes(file, kind):
    return [node for node in ast.walk(ast.parse(file.read_text("utf-8"))) if isinstance(node, kind)]


def is_own(node):
    """Say whether an attribute is read from `self`, from `super()` or from a class by name."""
    name = ast.unparse(node.value)
    return name in ("self", "cls", "super()") or name.lstrip("_")[0].isupper()


def test_the_python_layer_reaches_kernels_through_facades():
    modules = {node.module or "" for file in LAYER for node in nodes(file, ast.ImportFrom)}
    reached = {module for module in modules if module.startswith("kernels.")}
    assert reached == {f"kernels.{file.parent.name}" for file in ROOT.glob("kernels/*/__init__.py")}


def test_other_projects_private_names_stay_in_one_module_each():
    private = re.compile(r"(sklearn|numba)\b.*\._|numba\.(core|np|misc)\b")
    users = {
        file.name
        for file in SOURCES
        for node in nodes(file, ast.ImportFrom)
        if any(private.match(f"{node.module}.{alias.name}") for alias in node.names)
    }
    assert users == BORROWERS


@pytest.mark.parametrize(
    "file",
    [file for file in SOURCES if file.name not in BORROWERS],
    ids=lambda file: str(file.relative_to(ROOT)),
)
def test_private_attributes_stay_in_their_module(file):
    private = [
        node
        for node in nodes(file, ast.Attribute)
        if node.attr.startswith("_") and not node.attr.endswith("__")
    ]
    own = {node.attr for node in private if is_own(node)}
    own |= {node.name for node in nodes(file, ast.FunctionDef)}
    assert {node.attr for node in private} <= own | DOCUMENTED


def test_the_neighbour_core_has_no_import_circles():
    def module(file):
        return ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")

    files, imports = list(ROOT.glob("kernels/_neighbors/**/*.py")), {}
    for file in files:
        package, found = ".".join(file.relative_to(ROOT).parts[:-1]), set()
        for node in nodes(file, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            named = {f"{base}.{alias.name}" for alias in node.names} & set(map(module, files))
            found |= named or {base}
        imports[module(file)] = found
    assert len(list(TopologicalSorter(imports).static_order())) > len(files)
