"""Writes docs/performance.md's tables and the README's chart from a benchmark run.

Usage: ``python -m benchmarks.report RESULTS.json``
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.peers import APPROXIMATE

DOCS = Path(__file__).parent.parent / "docs"


def read(results):
    """Give ``tables[table][workload][library]``, each a benchmark's facts and its seconds."""
    tables = defaultdict(lambda: defaultdict(dict))
    for benchmark in results["benchmarks"]:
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


def speed_up(ours, theirs, target=None):
    if not ours or not theirs:
        return ""
    ratio = theirs["seconds"] / our_seconds(ours, theirs)
    verdict = (
        "" if not target else f" ({target:g}x)" if ratio >= target else f" (**misses {target:g}x**)"
    )
    return f"{figure(ratio)}x{verdict}"


def split(libraries):
    """Give our entry, and the name and entry of the fastest peer: an exact one, if any ran."""
    ours = next(facts for name, facts in libraries.items() if name.startswith("fastml"))
    peers = [name for name in libraries if not name.startswith("fastml")]
    ratios = {
        name: libraries[name]["seconds"] / our_seconds(ours, libraries[name]) for name in peers
    }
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
        rows.append([workload, timed(name, peer), time, speed_up(ours, peer, ours["target"])])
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
    rows = []
    for workload, libraries in workloads.items():
        for name, facts in libraries.items():
            ratio = (
                ""
                if name.startswith("fastml")
                else speed_up(libraries["fastml"], facts, facts["target"])
            )
            error = f"{facts['error']:.2%}" if facts.get("error") else ""
            rows.append([workload, name, f"{figure(facts['seconds'])} s", error, ratio])
    return markdown(["workload", "library", "time", "test error", "time over fastml's"], rows)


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


def speed_ups(workloads):
    for workload, libraries in workloads.items():
        ours, name, peer = split(libraries)
        if peer:
            yield workload, name, peer["seconds"] / our_seconds(ours, peer)


def chart_groups(tables):
    warm, first = list(speed_ups(tables["warm"])), list(speed_ups(tables["first"]))
    is_real = re.compile("glosses|Fashion|letter|geonames").search
    return {
        "Real data, warm model": [bar for bar in warm if is_real(bar[0])],
        "Real data, first call with fit": [bar for bar in first if is_real(bar[0])],
        "Synthetic data, warm model": [bar for bar in warm if not is_real(bar[0])],
        "Synthetic data, first call with fit": [bar for bar in first if not is_real(bar[0])],
        "Sparse rows, other metrics and growth": list(speed_ups(tables["any"])),
        "Boosting": list(speed_ups(tables["boosting"])),
    }


def draw(groups, path):
    sizes = [len(bars) for bars in groups.values()]
    every_ratio = [ratio for bars in groups.values() for *_, ratio in bars]
    chart = Figure(figsize=(8, 0.22 * sum(sizes) + 0.4 * len(sizes) + 0.5), layout="constrained")
    axes = chart.subplots(len(sizes), sharex=True, height_ratios=sizes)
    for ax, (title, bars) in zip(axes, groups.items(), strict=True):
        workloads, peers, ratios = zip(*bars[::-1], strict=True)
        ax.barh(workloads, [ratio - 1 for ratio in ratios], left=1)
        for place, (ratio, peer) in enumerate(zip(ratios, peers, strict=True)):
            ax.text(max(ratio, 1), place, f" {figure(ratio)}x {peer}", va="center", fontsize=9)
        ax.set_title(title, loc="left", fontsize=10, fontweight="bold")
        ax.set_ylim(-0.6, len(bars) - 0.4)
        ax.tick_params(labelsize=9)
        ax.spines[["top", "right"]].set_visible(False)
    limits = min(1, *every_ratio), 5 * max(every_ratio)
    axes[-1].set(xscale="log", xlim=limits, xlabel="speed-up over the fastest peer")
    axes[-1].xaxis.set_major_formatter("{x:g}x")
    chart.savefig(path, dpi=100)


def render(results):
    tables, machine = read(results), results["machine_info"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    races = ["warm", "first", "awkward", "any", "other"]
    losses = [
        f"{workload} ({ratio:.2f}x {peer})"
        for table in [*races, "boosting"]
        for workload, peer, ratio in speed_ups(tables[table])
        if ratio < 1
    ]
    sections = {
        "machine": f"{machine['cpu']['brand_raw']}, {machine['threads']}. "
        f"Python {machine['python_version']}, {versions}.",
        **{table: race_table(tables[table]) for table in races},
        "kernels": kernel_table(tables["kernels"]),
        "wrong": wrong_table(tables["warm"]),
        "boosting": boosting_table(tables["boosting"]),
        "limits": limits_table(tables["limits"]),
        "augmentation": augmentation_table(tables["augmentation"]),
        "losses": f"Workloads below on which a peer is faster: {'; '.join(losses) or 'none'}.",
    }
    return sections, chart_groups(tables)


def main(path):
    sections, groups = render(json.loads(Path(path).read_text()))
    page = DOCS / "performance.md"
    pattern = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    page.write_text(pattern.sub(lambda m: f"{m[1]}{sections[m[2]]}\n{m[3]}", page.read_text()))
    draw(groups, DOCS / "speed.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
