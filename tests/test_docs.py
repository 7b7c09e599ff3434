"""Every example in the manual and in the docstrings runs, and prints what it says."""

import doctest
import importlib
import re
import shlex

import pytest
from sklearn.datasets import load_digits, load_iris

import fastml
from fastml._cli import main
from tests.processes import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [
    "fastml",
    *(
        f"fastml.{name}"
        for name in ("augment", "dimensionality", "distributed", "export", "kernels", "plots")
    ),
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    if "import onnxruntime" in text:
        pytest.importorskip("onnxruntime")
    results = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert results == (0, text.count(">>> "))
    iris = load_iris(as_frame=True).frame.rename(columns={"target": "species"})
    iris.to_csv("iris.csv", index_label="id")
    for command in re.findall(r"^\$ fastml (.*)", text, re.MULTILINE):
        assert main(shlex.split(command)) == 0
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:precomputed_knn")
def test_the_umap_recipe():
    pytest.importorskip("umap")
    X, y = load_digits(return_X_y=True)
    names = {"fastml": fastml, "X": X}
    exec(
        re.search("```python(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)[1], names
    )
    assert fastml.KNeighborsClassifier().fit(names["points"], y).score(None, y) > 0.95


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    module, runner = importlib.import_module(name), doctest.DocTestRunner()
    for public in module.__all__:
        member = getattr(module, public)
        assert member.__doc__
        names = {**vars(importlib.import_module(member.__module__))}
        runner.run(doctest.DocTestParser().get_doctest(member.__doc__, names, public, None, 0))
    assert runner.failures == 0
