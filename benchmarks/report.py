"""Writes the manual's tables and the README's chart from a run, and prints the missed targets.

Usage: ``python -m benchmarks.report RESULTS.json ...``. A later file overrides an earlier one.
"""

import json
import math
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from benchmarks import published
from benchmarks.peers import APPROXIMATE

ROOT = Path(__file__).parent.parent
LIBRARY_TITLES = {"intelex": "Intel's scikit-learn", "faiss.knn": "Faiss"}


class Result(NamedTuple):
    """fastml against one peer, on one workload."""

    peer: str
    peer_seconds: float
    our_seconds: float

    @property
    def speed_up(self):
        return self.peer_seconds / self.our_seconds


def read(benchmarks):
    """Give ``tables[table][workload][library]``: each benchmark's facts, and its seconds."""
    tables = defaultdict(lambda: defaultdict(dict))
    for benchmark in benchmarks:
        facts = benchmark["extra_info"]
        if "table" in facts:
            facts["seconds"] = benchmark["stats"]["min"] / facts.get("share", 1)
            tables[facts["table"]][facts["name"]][facts.get("library", "fastml")] = facts
    return tables


def our_facts(libraries):
    return next(facts for name, facts in libraries.items() if name.startswith("fastml"))


def against(libraries, peer):
    """fastml's time is that of the turns that it took with this peer."""
    facts = libraries[peer]
    our_seconds = facts.get("beside", our_facts(libraries)["seconds"])
    return Result(peer, facts["seconds"], our_seconds)


def against_fastest(libraries):
    """Compare with the fastest peer. For an exact search, that is an exact peer if any ran."""
    peers = [name for name in libraries if not name.startswith("fastml")]
    if our_facts(libraries)["table"] != "recall":
        peers = [name for name in peers if name not in APPROXIMATE] or peers
    return min((against(libraries, name) for name in peers), key=lambda result: result.speed_up)


def markdown(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cells) + " |" for cells in lines)


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def times(ratio):
    return f"{ratio:.1f}x" if ratio < 20 else f"{ratio:.0f}x"


def peer_title(result):
    return LIBRARY_TITLES.get(result.peer, result.peer)


def race_table(tables, workloads):
    rows = []
    for title, (table, name) in workloads.items():
        result = against_fastest(tables[table][name])
        seconds = [number(result.peer_seconds), number(result.our_seconds)]
        rows.append([title, peer_title(result), *seconds, times(result.speed_up)])
    return markdown(["work", "fastest peer", "its seconds", "fastml's seconds", "speed-up"], rows)


def defaults_table(by_table):
    libraries = ["fastml", "CatBoost", "LightGBM"]
    rows = []
    for name, facts in by_table.items():
        losses = [f"{facts[library]['loss']:.5g}" for library in libraries]
        seconds = [number(facts[library]["seconds"]) for library in libraries]
        rows.append([name, *losses, *seconds])
    headings = [f"{library}: {measure}" for measure in ("loss", "seconds") for library in libraries]
    return markdown(["table", *headings], rows)


def figures_table(limits):
    rows = [
        [title, number(limits[name]["fastml"]["value"])]
        for title, name in published.FIGURES.items()
    ]
    return markdown(["measure", "value"], rows)


def augmentation_table(transforms):
    rows = [
        [name, *(f"{share:.1%}" for share in libraries["fastml"]["shares"])]
        for name, libraries in transforms.items()
    ]
    return markdown(
        ["transform", "accuracy, 5,000 rows", "accuracy, 60,000 rows", "retention"], rows
    )


def draw(headlines, path):
    chart = Figure(figsize=(8.5, 3.4), layout="constrained")
    axes = chart.subplots()
    ratios = [result.speed_up for result in headlines.values()]
    colours = ["C0" if ratio >= 1 else "C3" for ratio in ratios]
    axes.barh(list(headlines), [ratio - 1 for ratio in ratios], left=1, color=colours)
    for place, result in enumerate(headlines.values()):
        label = f" {times(result.speed_up)} {peer_title(result)}"
        axes.text(max(result.speed_up, 1), place, label, va="center", fontsize=9)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set(
        xscale="log",
        xlim=(0.8 * min(1, *ratios), 5 * max(ratios)),
        xlabel="times as fast as the fastest peer, on two cores",
    )
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter("")
    chart.savefig(path, dpi=100)


def missed_races(workloads):
    """A target on fastml's own benchmark is against the fastest peer."""
    for workload, libraries in workloads.items():
        peers = [name for name in libraries if not name.startswith("fastml")]
        for peer in peers:
            target = libraries[peer].get("target")
            if not target and peer == against_fastest(libraries).peer:
                target = our_facts(libraries).get("target")
            ratio = against(libraries, peer).speed_up
            if target and ratio < target:
                yield f"{workload}: {ratio:.2f}x {peer}, short of {target}x"


def missed_limits(limits):
    for name, libraries in limits.items():
        facts = libraries["fastml"]
        least = facts["at_least"] or -math.inf
        most = facts["at_most"] or math.inf
        if not least <= facts["value"] <= most:
            yield f"{name}: {facts['value']:.3g}, outside {least} to {most}"


def machine_sentence(machine):
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    processor = f"{machine['cpu']['brand_raw']}, {machine['threads']}"
    return f"{processor}. Python {machine['python_version']}, {versions}."


def fill_in(page, sections):
    """Replace what stands between ``<!-- name -->`` and ``<!-- end -->``."""
    pattern = re.compile(r"<!-- (\w+) -->\n.*?<!-- end -->", re.DOTALL)

    def section(match):
        return f"<!-- {match[1]} -->\n\n{sections[match[1]]}\n\n<!-- end -->"

    page.write_text(pattern.sub(section, page.read_text("utf-8")), "utf-8")


def main(*paths):
    runs = [json.loads(Path(path).read_text()) for path in paths]
    tables = read(benchmark for run in runs for benchmark in run["benchmarks"])
    for workloads in tables.values():
        for miss in missed_races(workloads):
            print(miss)
    for miss in missed_limits(tables["limits"]):
        print(miss)

    headlines = {
        title: against_fastest(tables[table][name])
        for title, (table, name) in published.HEADLINES.items()
    }
    sections = {name: race_table(tables, workloads) for name, workloads in published.RACES.items()}
    sections["machine"] = machine_sentence(runs[0]["machine_info"])
    sections["defaults"] = defaults_table(tables["defaults"])
    sections["figures"] = figures_table(tables["limits"])
    sections["augmentation"] = augmentation_table(tables["augmentation"])
    sections["headlines"] = markdown(
        ["work, on two cores", "speed", "of the fastest peer"],
        [[title, times(each.speed_up), peer_title(each)] for title, each in headlines.items()],
    )
    fill_in(ROOT / "README.md", sections)
    fill_in(ROOT / "docs/performance.md", sections)
    draw(headlines, ROOT / "docs/speed.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
