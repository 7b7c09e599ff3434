"""Workbooks are read as their CSV exports would be."""

import re
import zipfile

import openpyxl
import pandas as pd
import pytest

import fastml
from tests.cli.helpers import has_training_rows

FIT_BOOK = "fit t.xlsx --target y --model knn -k 1 --no-standardize -o m"


def save_book(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("t.xlsx")


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
@pytest.mark.parametrize(("column", "error"), [("x", "#DIV/0!"), ("c", "#VALUE!"), ("y", "#REF!")])
def test_a_failed_formula_is_a_bad_cell(column, error, suffix, cli):
    table = pd.DataFrame({"x": [1, 2, 2], "c": ["p", "q", "p"], "y": ["a", "b", "a"]}, dtype=object)
    table.loc[2, column] = error
    table.to_csv("t.csv", index=False)
    save_book(list(table), *table.to_numpy().tolist())
    fit = f"fit t.{suffix} --target y --model knn -k 1 --missing median -o m"
    where = f"row 4, column '{column}': '{error}'"
    cli(fit, fails=where)
    assert "Classes (2): 'a', 'b'" in cli(fit + " --on-bad-row skip").out
    cli(f"score m t.{suffix}", fails=where)


def test_a_failed_formula_can_be_declared_missing(cli):
    save_book(["x", "y"], [1, "a"], ["#DIV/0!", "b"], ["#N/A", "b"])
    assert "Read 3 rows" in cli(FIT_BOOK + " --na #DIV/0! --missing median").out


def test_a_formula_needs_a_stored_value(cli):
    save_book(["x", "y"], [1, "a"], ["=A2*2", "b"])
    cli(FIT_BOOK, fails="formula with no stored value in cell A3")


@pytest.mark.parametrize(("kind", "value", "expected"), [("n", "7", 7), ("str", "", 1)])
def test_a_formula_gives_its_stored_value(kind, value, expected, cli):
    save_book(["x", "y"], [1, "a"], ["=A2*7", "b"])
    with zipfile.ZipFile("t.xlsx") as book:
        members = {name: book.read(name).decode() for name in book.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    cell = f'<c r="A3" t="{kind}"><f>A2*7</f><v>{value}</v></c>'
    members[sheet] = re.sub('<c r="A3".*?</c>', cell, members[sheet])
    with zipfile.ZipFile("t.xlsx", "w") as book:
        for name, text in members.items():
            book.writestr(name, text)
    cli(FIT_BOOK + " --missing median")
    assert fastml.load("m")[0].statistics_ == [(1 + expected) / 2]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_the_first_visible_sheet_with_cells_is_read(state, cli):
    book = openpyxl.Workbook()
    for title, x in (("old", 1), ("data", 2), ("notes", 3)):
        sheet = book.create_sheet(title)
        sheet.append(["x", "y"])
        sheet.append([x, "a"])
    book["old"].sheet_state = state
    book.save("t.xlsx")
    assert "Only the sheet 'data' was read, and not 'notes'." in cli(FIT_BOOK).err
    cli(FIT_BOOK + " --drop z", fails="Only the sheet 'data' was read")
    assert has_training_rows(2)


@pytest.mark.parametrize("flags", ["", " --decimal ,"])
def test_typed_numbers_do_not_depend_on_the_decimal_mark(flags, cli):
    save_book(["x", "y"], [1.234, "a"], [1e20, "b"])
    cli(FIT_BOOK + flags)
    assert has_training_rows(1.234, 1e20)


def test_typed_numbers_prove_nothing_about_text(cli):
    save_book(["x", "y"], [1.5, "a"], ["1,234", "b"])
    cli(FIT_BOOK, fails="'1,234' is ambiguous")
    save_book(["x", "y"], [1.234, "a"], ["1,5", "b"], ["2,5", "b"])
    cli(FIT_BOOK, fails="If it means 1.5, pass --decimal ,")
    cli(FIT_BOOK + " --decimal ,")
    assert has_training_rows(1.234, 1.5, 2.5)
