"""Saves a baseline, or compares with it: ``python -m benchmarks.track save`` or ``check``."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

STORAGE = Path(".benchmarks")
TOLERANCE = 1.15
N_RUNS = 3  # a baseline is the median of as many, and a slowdown must show in each


def run(tests, option):
    command = [sys.executable, "-m", "pytest", "-q", "--benchmark-quiet", *tests, option]
    if subprocess.run(command, check=False).returncode:
        sys.exit("The benchmarks failed.")


def scores(file):
    return {
        each["fullname"]: each["extra_info"]["score"]
        for each in json.loads(file.read_text())["benchmarks"]
    }


def save():
    for _ in range(N_RUNS):
        run(["benchmarks/test_tracked.py"], "--benchmark-save=baseline")


def check():
    saved = sorted(STORAGE.glob("*/*_baseline.json"), key=lambda file: file.stat().st_mtime)
    runs = [scores(file) for file in saved[-N_RUNS:]]
    if not runs:
        sys.exit("There is no baseline. Run: python -m benchmarks.track save")
    baseline = {
        name: statistics.median(run[name] for run in runs if name in run) for name in runs[-1]
    }
    changes, suspects = {}, ["benchmarks/test_tracked.py"]
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(N_RUNS):
            results = Path(folder) / "results.json"
            run(suspects, f"--benchmark-json={results}")
            for name, score in scores(results).items():
                if name in baseline:
                    changes[name] = min(score / baseline[name], changes.get(name, float("inf")))
            suspects = [name for name, change in changes.items() if change > TOLERANCE]
            if not suspects:
                break
    for name, change in changes.items():
        print(f"{change - 1:+7.1%}  {name.partition('::')[2]}{'  <- worse' * (name in suspects)}")
    if suspects:
        sys.exit(
            f"{len(suspects)} benchmark(s) are over {TOLERANCE - 1:.0%} worse than the baseline."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["save", "check"])
    {"save": save, "check": check}[parser.parse_args().action]()
