from pathlib import Path
from typing import NamedTuple

import pytest

from fastml._cli import main
from tests.cli.helpers import predicted


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run command lines in an empty folder.

    A command must succeed, unless `fails` gives a part of its error. That error may have a line
    for each of `n_faults`, and one of advice.
    """
    monkeypatch.chdir(tmp_path)

    def run(line, *more_words, fails=None, n_faults=1):
        try:
            status = main([*line.split(), *more_words])
        except SystemExit as stop:
            status = stop.code
        outcome = Outcome(status, *capsys.readouterr())
        assert (status != 0) == (fails is not None), outcome.err
        if fails:
            assert fails in outcome.err
            assert len(outcome.err.splitlines()) <= 1 + n_faults
        return outcome

    return run


@pytest.fixture
def read_x(cli):
    """Show how a text's column x is read, through a model that predicts the nearest known x."""
    known = [1, 1.234, 1.5, 1234, 1234.5, 1234567]
    Path("known.csv").write_text("x,y\n" + "".join(f"{x},{x}\n" for x in known))
    cli("fit known.csv --target y --model knn-regressor -k 1 -o m")

    def read(text, *flags, fails=None):
        Path("in.csv").write_text(text, "utf-8")
        return predicted(cli("predict m in.csv", *flags, fails=fails))

    return read
