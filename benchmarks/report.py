"""Writes docs/performance.md's tables and the README's chart from a benchmark run.

Usage: ``python -m benchmarks.report RESULTS.json``
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"


def read(results):
    """Give ``tables[table][workload][library]``, each a benchmark's facts and its seconds."""
    tables = defaultdict(lambda: defaultdict(dict))
    for benchmark in results["benchmarks"]:
        facts = benchmark["extra_info"]
        if "table" in facts:
            facts["seconds"] = benchmark["stats"]["min"] / facts.get("share", 1)
            workload = facts.get("name") or benchmark["group"]
            tables[facts["table"]][workload][facts.get("library", "fastml")] = facts
    return tables


def markdown(headings, rows):
    return "\n".join(
        "| " + " | ".join(row) + " |" for row in [headings, ["---"] * len(headings), *rows]
    )


def figure(value):
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def speed_up(ours, theirs, target=None):
    if not ours or not theirs:
        return ""
    ratio = theirs["seconds"] / ours["seconds"]
    verdict = (
        "" if not target else f" ({target:g}x)" if ratio >= target else f" (**misses {target:g}x**)"
    )
    return f"{figure(ratio)}x{verdict}"


def split(libraries):
    """Give our entries, and the name and entry of the fastest peer."""
    ours = {name: facts for name, facts in libraries.items() if name.startswith("fastml")}
    peer = min(
        libraries.keys() - ours.keys(), key=lambda name: libraries[name]["seconds"], default=None
    )
    return ours, peer, libraries.get(peer)


def timed(name, facts):
    return f"{name} {figure(facts['seconds'])} s" if facts else ""


def search_table(workloads, peak):
    rows = []
    for workload, libraries in workloads.items():
        ours, name, peer = split(libraries)
        scan, auto = ours.get("fastml scan"), ours["fastml"]
        share = f"{scan['flops'] / scan['seconds'] / peak:.0%}" if scan and scan["flops"] else ""
        cells = (speed_up(each, peer, each and each["target"]) for each in (scan, auto))
        rows.append([workload, timed(name, peer), f"{figure(auto['seconds'])} s", *cells, share])
    return markdown(
        ["workload", "fastest peer", "fastml", "full scan", "auto", "scan's share of peak"], rows
    )


def wrong_table(workloads):
    names = list(
        dict.fromkeys(
            n for libraries in workloads.values() for n in libraries if n != "fastml scan"
        )
    )
    rows = [
        [workload, *(f"{libraries[n]['wrong']:.1%}" if n in libraries else "" for n in names)]
        for workload, libraries in workloads.items()
    ]
    return markdown(["workload", *names], rows)


def boosting_table(workloads):
    rows = []
    for workload, libraries in workloads.items():
        for name, facts in libraries.items():
            ratio = (
                ""
                if name.startswith("fastml")
                else speed_up(libraries["fastml"], facts, facts["target"])
            )
            accuracy = f"{facts['accuracy']:.1%}" if facts.get("accuracy") else ""
            rows.append([workload, name, f"{figure(facts['seconds'])} s", accuracy, ratio])
    return markdown(["workload", "library", "time", "test accuracy", "time over fastml's"], rows)


def other_table(workloads):
    rows = []
    for workload, libraries in workloads.items():
        ours, name, peer = split(libraries)
        (facts,) = ours.values()
        rows.append(
            [
                workload,
                timed(name, peer),
                f"{figure(facts['seconds'])} s",
                speed_up(facts, peer, facts["target"]),
            ]
        )
    return markdown(["workload", "fastest peer", "fastml", "speed-up"], rows)


def limits_table(limits):
    rows = []
    for name, libraries in limits.items():
        facts = libraries["fastml"]
        value, most, least = facts["value"], facts["at_most"], facts["at_least"]
        bound = f"at most {most:g}" if most else f"at least {least:g}" if least else ""
        is_missed = (most and value > most) or (least and value < least)
        rows.append([name, figure(value), f"**misses: {bound}**" if is_missed else bound])
    return markdown(["measure", "value", "limit"], rows)


def augmentation_table(transforms):
    rows = [
        [name, *(f"{share:.1%}" for share in libraries["fastml"]["shares"])]
        for name, libraries in transforms.items()
    ]
    return markdown(
        ["transform", "accuracy, 5,000 rows", "accuracy, 60,000 rows", "retention"], rows
    )


def speed_ups(tables, names):
    for table in names:
        for workload, libraries in tables[table].items():
            ours, name, peer = split(libraries)
            if peer:
                yield (
                    workload,
                    name,
                    peer["seconds"] / (ours.get("fastml") or ours["fastml tree"])["seconds"],
                )


def draw(bars, path):
    workloads, peers, ratios = zip(*bars[::-1], strict=True)
    chart = Figure(figsize=(8, 0.28 * len(bars) + 0.9), layout="constrained")
    ax = chart.subplots()
    ax.barh(workloads, [ratio - 1 for ratio in ratios], left=1)
    for place, (ratio, peer) in enumerate(zip(ratios, peers, strict=True)):
        ax.text(max(ratio, 1), place, f" {figure(ratio)}x {peer}", va="center", fontsize=9)
    ax.set(
        xscale="log",
        xlim=(min(1, *ratios), 4 * max(ratios)),
        ylim=(-0.7, len(bars) - 0.3),
        xlabel="speed-up over the fastest peer",
    )
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.spines[["top", "right"]].set_visible(False)
    chart.savefig(path, dpi=100)


def render(results):
    tables, machine = read(results), results["machine_info"]
    (loop,) = tables["peak"]["multiply-adds"].values()
    peak = loop["flops"] / loop["seconds"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    losses = [
        f"{w} ({ratio:.2f}x {peer})"
        for w, peer, ratio in speed_ups(tables, ["search", "boosting", "other"])
        if ratio < 1
    ]
    sections = {
        "machine": f"{machine['cpu']['brand_raw']}, {machine['threads']}, "
        "where float32 multiply-adds "
        f"peak at {peak / 1e9:.0f} GFLOP/s. Python {machine['python_version']}, {versions}.",
        "search": search_table(tables["search"], peak),
        "wrong": wrong_table(tables["search"]),
        "boosting": boosting_table(tables["boosting"]),
        "other": other_table(tables["other"]),
        "limits": limits_table(tables["limits"]),
        "augmentation": augmentation_table(tables["augmentation"]),
        "losses": f"Workloads above on which a peer is faster: {'; '.join(losses) or 'none'}.",
    }
    return sections, list(speed_ups(tables, ["search", "boosting"]))


def main(path):
    sections, bars = render(json.loads(Path(path).read_text()))
    page = DOCS / "performance.md"
    pattern = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    page.write_text(pattern.sub(lambda m: f"{m[1]}{sections[m[2]]}\n{m[3]}", page.read_text()))
    draw(bars, DOCS / "speed.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
