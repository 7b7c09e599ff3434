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

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
MODULES = [
    "fastml",
    *(
        f"fastml.{name}"
        for name in ("augment", "dimensionality", "distributed", "export", "kernels", "plots")
    ),
]


def page_name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", PAGES, ids=page_name)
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


@pytest.mark.parametrize("page", PAGES, ids=page_name)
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


def test_the_api_reference_lists_every_public_name():
    reference = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/reference/*.md"))
    listed = re.findall(r"^::: (.*)", reference, re.MULTILINE)
    public = [
        f"{module}.{name}" for module in MODULES for name in importlib.import_module(module).__all__
    ]
    assert sorted(listed) == sorted(public)


def test_the_navigation_of_the_site_lists_every_page():
    listed = re.findall(r"[\w/-]+\.md$", (ROOT / ".mkdocs.yml").read_text("utf-8"), re.MULTILINE)
    assert sorted(ROOT / "docs" / name for name in listed) == sorted(ROOT.glob("docs/**/*.md"))
