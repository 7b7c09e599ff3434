"""Writes the tables and the chart of the docs from a run, and prints its misses.

Usage: ``python -m benchmarks.report RESULTS.json ...``
"""

import json
import math
import re
import sys
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.peers import APPROXIMATE

ROOT = Path(__file__).parent.parent
RACES = "warm", "first", "awkward", "any", "tables", "prediction", "other"
# What a stranger calls the work, its table, and its name there.
HEADLINES = {
    "Search 50,000 sentence embeddings": ("warm", "glosses"),
    "Search 60,000 images": ("warm", "Fashion-MNIST, k=5"),
    "Search 188,000 map points": ("warm", "geonames, float64"),
    "Search 50,000 texts by TF-IDF": ("any", "TF-IDF of glosses, words"),
    "Search 60,000 binary images": ("tables", "hamming on Fashion-MNIST's bits"),
    "Fill the gaps in 16,000 rows": ("tables", "impute letter, 10% missing"),
    "Neighbour graph of 50,000 embeddings": ("first", "15-neighbour graph of glosses"),
    "Boost trees on 33,000 census rows": ("boosting", "gradient boosting, adult"),
    "Boost trees on 43,000 diamond prices": ("boosting", "gradient boosting, diamonds"),
    "Boost trees on 16,000 letters": ("boosting", "gradient boosting, letter"),
}
IN_THE_TABLE = [*list(HEADLINES)[:2], *list(HEADLINES)[5:9]]


def read(benchmarks):
    """Give ``tables[table][workload][library]``, each a benchmark's facts and its seconds."""
    tables = defaultdict(lambda: defaultdict(dict))
    for benchmark in benchmarks:
        facts = benchmark["extra_info"]
        if "table" in facts:
            facts["seconds"] = benchmark["stats"]["min"] / facts.get("share", 1)
            workload = facts["name"]
            tables[facts["table"]][workload][facts.get("library", "fastml")] = facts
    return tables


def markdown(headings, rows):
    return "\n".join(
        "| " + " | ".join(row) + " |" for row in [headings, ["---"] * len(headings), *rows]
    )


def figure(value):
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def our_seconds(ours, theirs):
    """Give fastml's time in the turns that it took with a peer."""
    return (theirs or {}).get("beside", ours["seconds"])


def ratio_of(ours, theirs):
    return theirs["seconds"] / our_seconds(ours, theirs)


def speed_up(ours, theirs):
    return (
        f"{ratio_of(ours, theirs):.{1 if ratio_of(ours, theirs) < 20 else 0}f}x" if theirs else ""
    )


def split(libraries):
    """Give our entry, and the name and entry of the fastest peer: an exact one, if any ran."""
    ours = next(facts for name, facts in libraries.items() if name.startswith("fastml"))
    peers = [name for name in libraries if not name.startswith("fastml")]
    ratios = {name: ratio_of(ours, libraries[name]) for name in peers}
    peer = min(peers, key=lambda name: (name in APPROXIMATE, ratios[name]), default=None)
    return ours, peer, libraries.get(peer)


def timed(name, facts):
    if not facts:
        return ""
    recall = f", {1 - facts['wrong']:.1%} recall" if name in APPROXIMATE else ""
    return f"{name} {figure(facts['seconds'])} s{recall}"


def race_table(workloads):
    rows = []
    for workload, libraries in workloads.items():
        ours, name, peer = split(libraries)
        time = f"{figure(our_seconds(ours, peer))} s"
        rows.append([workload, timed(name, peer), time, speed_up(ours, peer)])
        for other in APPROXIMATE & libraries.keys() - {name}:
            facts = libraries[other]
            time = f"{figure(our_seconds(ours, facts))} s"
            rows.append(
                ["the same, approximately", timed(other, facts), time, speed_up(ours, facts)]
            )
    return markdown(["workload", "fastest peer", "fastml", "speed-up"], rows)


def kernel_table(kernels):
    rows = [
        [name, facts["operation"], figure(facts["rate"] / 1e9), f"{facts['share_of_peak']:.0%}"]
        for name, (facts,) in ((name, each.values()) for name, each in kernels.items())
    ]
    return markdown(["scan", "operation", "billion a second", "share of peak"], rows)


def wrong_table(workloads):
    rows = [
        [workload, name, f"{facts['wrong']:.1%}"]
        for workload, libraries in workloads.items()
        for name, facts in libraries.items()
        if facts["wrong"] and name not in APPROXIMATE
    ]
    return markdown(["workload", "library", "wrong neighbours"], rows)


def boosting_table(workloads):
    def quality(facts):
        error, loss = facts.get("error"), facts.get("loss")
        return f"{error:.2%}" if error else f"{loss:.4g}" if loss else ""

    rows = []
    for workload, libraries in workloads.items():
        ours, name, peer = split(libraries)
        others = [
            f"{other} {speed_up(ours, facts)}"
            for other, facts in libraries.items()
            if other != name and not other.startswith("fastml")
        ]
        qualities = ", ".join(filter(None, map(quality, (ours, peer or {}))))
        times = timed(name, peer), f"{figure(our_seconds(ours, peer))} s"
        rows.append([workload, *times, speed_up(ours, peer), qualities, ", ".join(others)])
    headings = [
        "workload",
        "fastest peer",
        "fastml",
        "speed-up",
        "test error or loss: ours, theirs",
    ]
    return markdown([*headings, "speed-up over others"], rows)


def limits_table(limits):
    rows = [[name, figure(libraries["fastml"]["value"])] for name, libraries in limits.items()]
    return markdown(["measure", "value"], rows)


def augmentation_table(transforms):
    rows = [
        [name, *(f"{share:.1%}" for share in libraries["fastml"]["shares"])]
        for name, libraries in transforms.items()
    ]
    return markdown(
        ["transform", "accuracy, 5,000 rows", "accuracy, 60,000 rows", "retention"], rows
    )


def headlines(tables):
    """Give each headline's fastest peer, and the speed-up over it."""
    found = {title: split(tables[table][name]) for title, (table, name) in HEADLINES.items()}
    notes = dict.fromkeys(APPROXIMATE, " (approximate)")
    return {
        title: (
            name.replace("intelex", "Intel's scikit-learn") + notes.get(name, ""),
            ratio_of(ours, peer),
        )
        for title, (ours, name, peer) in found.items()
    }


def draw(bars, path):
    chart = Figure(figsize=(8.5, 3.4), layout="constrained")
    ax, (peers, ratios) = chart.subplots(), zip(*bars.values(), strict=True)
    colours = ["C0" if ratio >= 1 else "C3" for ratio in ratios]
    ax.barh(list(bars), [ratio - 1 for ratio in ratios], left=1, color=colours)
    for place, (ratio, peer) in enumerate(zip(ratios, peers, strict=True)):
        ax.text(max(ratio, 1), place, f" {ratio:.1f}x {peer}", va="center", fontsize=9)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    limits = 0.8 * min(1, *ratios), 4 * max(ratios)
    ax.set(xscale="log", xlim=limits, xlabel="times as fast as the fastest peer, on two cores")
    ax.xaxis.set_major_formatter("{x:g}x")
    chart.savefig(path, dpi=100)


def misses(tables):
    for table in (*RACES, "boosting"):
        for workload, libraries in tables[table].items():
            ours, fastest, _ = split(libraries)
            for name, peer in libraries.items():
                target = peer.get("target") or (name == fastest and ours.get("target"))
                if target and not name.startswith("fastml") and ratio_of(ours, peer) < target:
                    yield f"{workload}: {ratio_of(ours, peer):.2f}x {name}, short of {target}x"
    for name, (facts,) in ((name, each.values()) for name, each in tables["limits"].items()):
        most, least = facts["at_most"] or math.inf, facts["at_least"] or -math.inf
        if not least <= facts["value"] <= most:
            yield f"{name}: {facts['value']:.3g}, outside {least} to {most}"


def main(*paths):
    runs = [json.loads(Path(path).read_text()) for path in paths]
    tables, machine = (
        read(each for run in runs for each in run["benchmarks"]),
        runs[0]["machine_info"],
    )
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    bars = headlines(tables)
    sections = {
        "machine": f"{machine['cpu']['brand_raw']}, {machine['threads']}. "
        f"Python {machine['python_version']}, {versions}.",
        **{table: race_table(tables[table]) for table in RACES},
        "kernels": kernel_table(tables["kernels"]),
        "wrong": wrong_table(tables["warm"]),
        "boosting": boosting_table(tables["boosting"]),
        "limits": limits_table(tables["limits"]),
        "augmentation": augmentation_table(tables["augmentation"]),
        "headlines": markdown(
            ["work, on two cores", "speed", "of the fastest peer"],
            [[title, f"{bars[title][1]:.1f}x", bars[title][0]] for title in IN_THE_TABLE],
        ),
    }
    pattern = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in (ROOT / "README.md", ROOT / "docs/performance.md"):
        page.write_text(pattern.sub(lambda m: f"{m[1]}{sections[m[2]]}\n{m[3]}", page.read_text()))
    draw(bars, ROOT / "docs/speed.png")
    print(*misses(tables), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
