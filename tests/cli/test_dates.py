"""Gradient boosting gets dates and text as they are, in whatever way a file spells them."""

import numpy as np
import pandas as pd
import pytest

import fastml
from fastml import GradientBoostingRegressor
from tests.cli.helpers import predicted, write_csv

FIT = "fit t.csv --target y --model gradient-regressor --rounds 20 -o m"
RNG = np.random.default_rng(0)
WHEN = pd.Series(pd.Timestamp("1999-06-01") + pd.to_timedelta(RNG.integers(10**6, size=200), "m"))
TABLE = pd.DataFrame(
    {"shop": RNG.choice(list("abcde"), 200), "when": WHEN, "price": RNG.integers(9, size=200) / 2}
)
Y = 3 * WHEN.dt.day_of_week + WHEN.dt.hour / 4 + WHEN.dt.month + 2 * (TABLE.shop == "c")


def in_python(table):
    return GradientBoostingRegressor(n_estimators=20, random_state=0).fit(table, Y)


def numbers(outcome):
    return [float(line.strip('"') or "nan") for line in predicted(outcome)]


@pytest.fixture
def read_dates(cli):
    """Fit on ISO dates. Then give the predictions for some cells of the same column."""
    write_csv(when=WHEN, y=Y)
    cli(FIT)

    def read(cells, *flags, fails=None, n_faults=1):
        write_csv("in.csv", when=cells, y=0)
        return numbers(cli("predict m in.csv", *flags, fails=fails, n_faults=n_faults))

    return read


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S.%f",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%m-%d-%y %H:%M",
        "%d.%m.%y, %H:%M",
        "%d-%b-%y %H:%M",
        "%d%b%Y %H:%M",
        " %A, %B %d, %Y %I:%M%p ",
    ],
)
def test_each_spelling_gives_the_model_of_typed_dates(spelling, cli):
    write_csv(**TABLE.assign(when=WHEN.dt.strftime(spelling)), y=Y)
    out = cli(FIT).out
    assert "Categories (1): 'shop'\nDates (1): 'when'" in out
    assert f"runs from {WHEN.min():%d %b %Y} to {WHEN.max():%d %b %Y}" in out
    assert "Most important: 'when'" in out
    expected = in_python(TABLE).predict(TABLE)
    np.testing.assert_array_equal(fastml.load("m").predict(TABLE), expected)
    np.testing.assert_allclose(numbers(cli("predict m t.csv")), expected)


@pytest.mark.parametrize("path", ["t.parquet", "t.xlsx"])
def test_typed_dates_are_read(path, cli):
    table = TABLE.assign(when=WHEN.mask(WHEN.index < 9), day=WHEN.dt.date)
    write = pd.DataFrame.to_excel if path == "t.xlsx" else pd.DataFrame.to_parquet
    write(table.assign(y=Y), path, index=False)
    cli(FIT.replace("t.csv", path), "--holdout", "0.2")
    np.testing.assert_allclose(numbers(cli(f"predict m {path}")), in_python(table).predict(table))


def test_each_file_proves_its_own_order(read_dates):
    april, march = read_dates(["2000-04-03", "2000-03-04"])
    assert april != march
    assert read_dates(["3/4/2000", "13/4/2000"])[0] == april
    assert read_dates(["3/4/2000", "4/13/2000"])[0] == march
    assert read_dates(["03.04.2000", "3rd April 2000", "Apr. 3, 2000"]) == [april] * 3
    assert read_dates(["4/4/2000"]) == read_dates(["2000-04-04"])
    read_dates(["3/4/2000"], fails="row 2, column 'when': '3/4/2000' is ambiguous")
    read_dates(["3/4/2000"], "--on-bad-row", "null", fails="--date-order dmy")
    read_dates(["13/4/2000", "4/13/2000"], fails="'4/13/2000' has the month first")
    for order, cell in {"dmy": "03/04/00", "mdy": "04/03/00", "ymd": "00/04/03"}.items():
        assert read_dates([cell], "--date-order", order) == [april]


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        ("2000-02-30", "is not a date."),
        ("2000-02-03 25:00", "is not a date."),
        ("2000-02-03 10:00 EST", "is not a date."),
        ("36526", "is not a date."),
        ("2000-02-03 10:00Z", "has a time zone"),
        ("4/13/2000", "is not a date in the order dmy"),
    ],
)
def test_a_bad_date_is_named(cell, fault, read_dates):
    cells = ["2000-01-01", "NA", "", cell]
    read_dates(cells, "--date-order=dmy", fails=f"row 5, column 'when': {cell!r} {fault}")
    results = read_dates(cells, "--date-order=dmy", "--on-bad-row=null")
    assert np.isnan(results).tolist() == [False, False, False, True]


def test_offsets_give_moments_in_utc(cli):
    in_utc = TABLE.assign(when=WHEN.dt.tz_localize("UTC"))
    write_csv(**TABLE.assign(when=in_utc.when.dt.tz_convert("America/St_Johns")), y=Y)
    cli(FIT)
    expected = in_python(in_utc).predict(in_utc)
    np.testing.assert_allclose(numbers(cli("predict m t.csv")), expected)
    write_csv(**TABLE)
    cli("predict m t.csv", fails="has no time zone")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_model_from_python_reads_every_kind_of_column(suffix, cli):
    table = TABLE.assign(
        when=WHEN.dt.tz_localize("UTC").dt.tz_convert("Europe/Rome"),
        code=pd.Categorical(WHEN.dt.day_of_week),
        wait=pd.to_timedelta(WHEN.dt.month * 7, "h").mask(WHEN.index < 9),
        late=WHEN.dt.hour > 12,
    )
    model = in_python(table)
    fastml.save(model, "m")
    table.loc[0, "shop"] = "new"
    table.loc[1, "shop"] = None
    getattr(table, f"to_{suffix}")(f"in.{suffix}", index=False)
    outcome = cli(f"predict m in.{suffix}")
    np.testing.assert_allclose(numbers(outcome), model.predict(table))
    assert "never saw the category of 1 cell" in outcome.err


@pytest.mark.parametrize("has_header", [True, False])
def test_filling_in_numbers_leaves_text_and_dates_as_they_are(has_header, cli):
    table = TABLE.assign(price=TABLE.price.mask(WHEN.index > 190))
    table.assign(y=Y).to_csv("t.csv", index=False, header=has_header)
    out = cli(FIT, "--missing", "median", "--target", "y" if has_header else "3").out
    assert f"Most important: {'when' if has_header else '1'!r}" in out
    filled = table.fillna({"price": table.price.median()})[["price", "shop", "when"]]
    np.testing.assert_allclose(numbers(cli("predict m t.csv")), in_python(filled).predict(filled))


def test_loss_and_quantile_reach_the_estimator(cli):
    write_csv(**TABLE, y=Y)
    cli(FIT, "--loss", "poisson")
    assert fastml.load("m").loss == "poisson"
    cli(FIT, "--quantile", "0.2")
    assert (fastml.load("m").loss, fastml.load("m").alpha) == ("quantile", 0.2)
    cli(FIT, "--quantile", "0.2", "--loss", "huber", fails="does not apply to --loss huber")
    cli(FIT, "--loss", "hinge", fails="Choose from absolute_error, gamma")
    cli(FIT.replace("gradient", "adaboost"), "--loss", "huber", fails="--loss does not apply")


def test_bias_and_variance_take_dates(cli):
    write_csv(**TABLE, y=Y)
    line = "bias-variance t.csv --target y --model gradient-regressor --rounds 3 --resamples 4"
    assert "variance" in cli(line).out
