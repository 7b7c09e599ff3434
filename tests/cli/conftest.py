from typing import NamedTuple

import pytest

from fastml._cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder; it must succeed, or fail with a given message."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, fails=None, n_faults=1):
        try:
            status = main([*line.split(), *more])
        except SystemExit as stop:
            status = stop.code
        outcome = Outcome(status, *capsys.readouterr())
        assert (status != 0) == (fails is not None), outcome.err
        if fails:
            assert fails in outcome.err
            assert len(outcome.err.splitlines()) <= 1 + n_faults
        return outcome

    return run
