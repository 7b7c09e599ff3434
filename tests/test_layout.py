"""The rules of docs/design.md that a program can check."""

import ast
import re
import sys
import tomllib
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from tests.processes import ROOT

KERNELS = "fastml.kernels"
RUNTIME = f"{KERNELS}._runtime"


def module_name(file):
    name = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    return name if name.startswith("fastml") else f"fastml.{name}"


def is_within(module, package):
    return module == package or module.startswith(f"{package}.")


KERNEL_FILES = {module_name(file): file for file in ROOT.glob("kernels/**/*.py")}
PYTHON_LAYER_FILES = {
    module_name(file): file
    for file in ROOT.glob("fastml/**/*.py")
    if not is_within(module_name(file), KERNELS)
}
FILES = PYTHON_LAYER_FILES | KERNEL_FILES
KERNEL_SUBPACKAGES = {module_name(file) for file in ROOT.glob("kernels/*/__init__.py")}
USERS_OF_PRIVATE_NAMES = {"fastml._sklearn", f"{RUNTIME}.internals"}


@cache
def syntax_tree(module):
    return ast.parse(FILES[module].read_text("utf-8"))


def nodes(tree, kind):
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


@cache
def imported_names(module):
    """List the full name of everything that a module imports, such as "numpy.typing.NDArray"."""
    package = module if FILES[module].name == "__init__.py" else module.rpartition(".")[0]
    tree = syntax_tree(module)
    names = [alias.name for node in nodes(tree, ast.Import) for alias in node.names]
    for node in nodes(tree, ast.ImportFrom):
        source = resolve_name("." * node.level + (node.module or ""), package)
        names += [f"{source}.{alias.name}" for alias in node.names]
    return names


def is_module(name):
    """Tell a module from a function of the same name that its package offers in its place."""
    package, _, last = name.rpartition(".")
    return name in FILES and not (package and f"{name}.{last}" in imported_names(package))


def imported_modules(module):
    """Return the modules of fastml that a module imports, or imports names from."""
    names = [name for name in imported_names(module) if is_within(name, "fastml")]
    return {name if is_module(name) else name.rpartition(".")[0] for name in names}


def modules_that_use(pattern):
    """Find the modules that import, or read as an attribute, a name that matches a pattern."""
    users = set()
    for module in FILES:
        attributes = map(ast.unparse, nodes(syntax_tree(module), ast.Attribute))
        if any(re.match(pattern, name) for name in [*imported_names(module), *attributes]):
            users.add(module)
    return users


def test_the_kernels_import_neither_the_python_layer_nor_scikit_learn():
    names = {name for module in KERNEL_FILES for name in imported_names(module)}
    libraries = {name.partition(".")[0] for name in names if not is_within(name, KERNELS)}
    # SciPy stacks sparse matrices, and joblib and threadpoolctl tell the host's limits.
    allowed = {"numba", "llvmlite", "numpy", "scipy", "joblib", "threadpoolctl"}
    assert libraries - sys.stdlib_module_names <= allowed


def test_the_python_layer_reaches_each_subpackage_of_kernels_through_its_init():
    imported = {name for module in PYTHON_LAYER_FILES for name in imported_modules(module)}
    assert {name for name in imported if name.startswith(f"{KERNELS}.")} == KERNEL_SUBPACKAGES


@pytest.mark.parametrize("subpackage", sorted(KERNEL_SUBPACKAGES))
def test_a_subpackage_of_kernels_imports_only_itself_and_the_runtime(subpackage):
    """The cache's keys cover no other source, so an edit elsewhere would leave stale code."""
    members = [module for module in KERNEL_FILES if is_within(module, subpackage)]
    imported = {name for module in members for name in imported_modules(module)}
    outside = {name for name in imported if not is_within(name, subpackage)}
    others = {name for name in outside if not is_within(name, f"{RUNTIME}.vectors")}
    assert others <= {RUNTIME, *(f"{RUNTIME}.{name}" for name in ("references", "sorting", "team"))}


def test_the_kernels_have_no_import_circles():
    imports = {module: imported_modules(module) for module in KERNEL_FILES}
    order = list(TopologicalSorter(imports).static_order())  # raises CycleError
    assert sorted(order) == sorted(KERNEL_FILES)


def test_the_private_names_of_numba_and_of_scikit_learn_each_stay_in_one_module():
    private = r"(sklearn|numba|llvmlite)\b.*\._(?!_)|numba\.(core|np|misc)\b"
    assert modules_that_use(private) == USERS_OF_PRIVATE_NAMES


def is_read_from_own_class(attribute):
    """Say whether an attribute is read from `self`, from `super()` or from a class by name."""
    owner = ast.unparse(attribute.value)
    return owner in ("self", "cls", "super()") or owner.lstrip("_")[0].isupper()


@pytest.mark.parametrize("module", sorted(FILES.keys() - USERS_OF_PRIVATE_NAMES))
def test_private_attributes_stay_in_their_module(module):
    # Public in spite of the underscore: named tuples' members, and Dask's description of a frame.
    documented = {"_replace", "_asdict", "_fields", "_meta"}
    tree = syntax_tree(module)
    private = [
        node
        for node in nodes(tree, ast.Attribute)
        if node.attr.startswith("_") and not node.attr.endswith("__")
    ]
    own = {node.attr for node in private if is_read_from_own_class(node)}
    own |= {node.name for node in nodes(tree, ast.FunctionDef)}
    assert {node.attr for node in private} <= own | documented


def test_one_decorator_compiles_every_kernel():
    users = modules_that_use(r"numba\.(n?jit|cfunc|vectorize|guvectorize)$")
    assert users == {f"{RUNTIME}.compiling"}


def test_there_is_one_prange_loop_and_one_pool_of_threads():
    assert modules_that_use(r"numba\.prange$") == {f"{RUNTIME}.parallel"}
    pools = r"threading\.Thread$|concurrent\.|multiprocessing\.(pool|Pool|Process)"
    assert modules_that_use(pools) == {f"{RUNTIME}.threads"}


def test_only_the_bias_variance_analysis_uses_joblibs_workers():
    """It fits users' own estimators, and so has to obey their choice of a joblib backend."""
    (user,) = modules_that_use(r"(joblib|sklearn\.utils\.parallel)\.Parallel$")
    assert is_within(user, "fastml._analysis")


def test_the_distribution_lists_every_package():
    folders = {
        file.parent.relative_to(ROOT).parts for file in (KERNEL_FILES | PYTHON_LAYER_FILES).values()
    }
    packages = {
        ".".join(("fastml", *parts) if parts[0] == "kernels" else parts) for parts in folders
    }
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    assert set(settings["tool"]["setuptools"]["packages"]) == packages
