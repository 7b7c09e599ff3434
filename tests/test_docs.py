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
def test_the_examples_on_a_page(page, tmp_path, monkeypatch):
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


def anchors(page):
    """List the anchors that GitHub gives to a page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:precomputed_knn")
def test_the_umap_recipe():
    pytest.importorskip("umap")
    X, y = load_digits(return_X_y=True)
    names = {"fastml": fastml, "X": X}
    page = (ROOT / "docs/recipes.md").read_text("utf-8")
    (recipe,) = re.findall("```python(.*?)```", page, re.DOTALL)
    exec(recipe, names)
    assert fastml.KNeighborsClassifier().fit(names["points"], y).score(None, y) > 0.95


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    module = importlib.import_module(name)
    runner = doctest.DocTestRunner()
    for public in module.__all__:
        member = getattr(module, public)
        assert member.__doc__
        names = {**vars(importlib.import_module(member.__module__))}
        runner.run(doctest.DocTestParser().get_doctest(member.__doc__, names, public, None, 0))
    assert runner.failures == 0
