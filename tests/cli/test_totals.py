"""A last row is skipped only if it holds the sums of the rows above it."""

from pathlib import Path

import pytest

from fastml._tables import delimited
from tests.cli.helpers import has_training_rows, predicted, write_csv

COMPANIES = "name,a,b\nShell,3,10\nBP,5,20\nExxon,9,45\n"
LONG = "name,a,b\n" + "".join(f"c{i},{i},{2 * i + 1}\n" for i in range(1, 9))  # sums: 36 and 80


@pytest.fixture
def n_predictions(cli):
    write_csv(a=[1, 2, None], b=[1, None, 3], y=["p", "q", "p"])
    cli("fit t.csv --target y --model knn -k 1 --missing median -o m")

    def count(text):
        Path("in.csv").write_text(text, "utf-8")
        return len(predicted(cli("predict m in.csv")))

    return count


@pytest.mark.parametrize("row", ["Total,4,30", "Total,17,30", "Sum,,", "Chevron,17,75"])
def test_a_last_row_that_may_be_data_is_predicted(row, n_predictions):
    assert n_predictions(f"{COMPANIES}{row}\n") == 4


@pytest.mark.parametrize("row", ["Total,17,75", "Grand total:,,75", "Итого,17,75", "Total,17"])
def test_a_labelled_row_of_sums_is_skipped(row, n_predictions):
    assert n_predictions(f"{COMPANIES}{row}\n") == 3


def test_in_a_longer_table_the_sums_need_no_label(n_predictions):
    assert n_predictions(LONG + "all,36,80\n") == 8
    assert n_predictions(LONG + "all,36,8\n") == 9


def test_columns_of_zeros_and_flags_are_no_evidence(n_predictions):
    assert n_predictions("name,a,b\n" + "c,0,0\n" * 7 + "d,1,0\nTotal,1,0\n") == 9


@pytest.mark.parametrize("block_size", range(20, 40))
def test_totals_are_found_wherever_a_block_ends(block_size, n_predictions, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_ROW_LENGTH", block_size)
    assert n_predictions(LONG + "all,36,80\n" + "\n" * 50) == 8


def test_fit_does_not_learn_from_totals(cli):
    Path("t.csv").write_text(COMPANIES + "Total,17,75\n")
    outcome = cli("fit t.csv --target b --drop name --model knn-regressor -k 1 -o m")
    assert "as totals: row 5" in outcome.err
    assert has_training_rows(3, 5, 9)
