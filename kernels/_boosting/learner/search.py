"""Finds a node's best split, exactly, with its histogram as a screen.

`screen` prices every threshold between bins, and bounds those inside each bin. `refine` scans, row
by row, only the bins whose bound can still win, and then finds the first split that ties with the
best. Where a node has few rows for its bins, all of them are sorted and scanned instead.
"""

import math

from ..._runtime import Array, jit, signed, unsigned
from ..._runtime.sorting import sort
from ..._runtime.team import call, evaluate
from ..._runtime.vectors.folds import fold_min
from ..._runtime.vectors.simd import at_most, load, lowest_bit, minimum, splat, store
from ..presort import GROUP, ROW
from .histogram import add_row, add_to, clear
from .job import LANES, NONE, Job, uniform
from .partition import n_present
from .scan import BEFORE, MISSING, PASSED, price_bins, size_of

SORTING_COST = 16  # of lining up a row by sorting, over that of passing one in a bin
_BIN_COST = 200  # of starting on a bin, likewise


@jit(inline=True)
def tied_up_to(cost: float, tolerance: float) -> float:
    """Give the highest cost that ties with one."""
    return cost + tolerance + 1e-10 * abs(cost)


@jit(internal=True)
def _focus(job: Job, worker: int, number: int) -> None:
    """Note a node's sums, and the channels that it uses."""
    statistics, total, active = job.statistics, job.totals[number], job.scratch.active[worker]
    width, count = statistics.dense.shape[1], 0
    for c in range(statistics.n_channels - width):
        active[count], active[count + 1] = width + c, c
        if total[width + c] or statistics.n_channels - width == 2:
            count += 1 + (c < statistics.n_dense)
    for c in range(0 if statistics.single.size else statistics.n_dense):
        active[c], count = c, c + 1
    job.scratch.focus[worker].n_active = count
    for c in range(statistics.n_channels):
        job.scratch.total[worker, c] = total[c]
    job.scratch.total[worker, -1] = size_of(job, worker, total)


@jit(inline=True)
def _bins_of(job: Job, number: int, feature: int) -> tuple[Array, int, int]:
    """Give a feature's cells in a node's histogram, its first bin, and how many have values."""
    first = job.table.first_bins[feature]
    cells = job.histograms[job.nodes[number].histogram, first * job.statistics.n_channels :]
    return cells, first, job.table.first_bins[feature + 1] - first - 1


@jit(internal=True)
def _price_edges(job: Job, worker: int, number: int, feature: int) -> tuple[float, float]:
    """Give the lowest cost between a feature's bins, and the lowest bound within them."""
    (cells, first, n_bins), sums = _bins_of(job, number, feature), job.scratch.sums[worker]
    edges, mixed = job.scratch.edges[worker], job.table.mixed[first:]
    n_channels, n_pure, n_missing = job.statistics.n_channels, 0, 0
    before, missing, last = sums[BEFORE], sums[MISSING], cells[n_bins * n_channels :]
    for c in range(unsigned(n_channels)):
        before[c], missing[c], n_missing = 0, last[c], n_missing | last[c]
    job.scratch.focus[worker].has_missing = n_missing != 0
    while n_pure < n_bins and not mixed[n_pure]:
        n_pure += 1
    cost = price_bins(job, worker, cells, n_bins, edges, signed(0), n_pure < n_bins)
    bounds = splat(math.inf, LANES)
    for b in range(unsigned(n_bins)):
        edges[2, b] = edges[2, b] if mixed[b] else math.inf
    store(edges[2], n_bins, bounds)
    for b in range(0, n_bins, LANES):
        bounds = minimum(load(edges[2], b, LANES), bounds)
    return cost, fold_min(bounds)


@jit(internal=True)
def _line_up_bin(job: Job, worker: int, number: int, feature: int, b: int) -> int:
    """Pick a node's rows from one bin, and count them."""
    table, owners, lineup = job.table, job.owners, job.scratch.lineup[worker]
    entries, count = table.order[table.starts[b] : table.starts[b + 1]], unsigned(0)
    rank = first = table.starts[b] - table.starts[table.first_bins[feature]]
    for i in range(entries.size):
        row, rank = entries[i] & ROW, first + i if entries[i] > ROW else rank
        lineup[count] = rank << 32 | row
        count += unsigned(number == 0 or owners[unsigned(row)] == number)
    return signed(count)


@jit(inline=True)
def _line_up_node(job: Job, worker: int, number: int, feature: int) -> int:
    """Sort all of a node's rows, and count those that have a value. The others are summed."""
    table, node, lineup = job.table, job.nodes[number], job.scratch.lineup[worker]
    rows, ranks = job.members[0, node.start : node.stop], table.ranks[feature * table.n_rows :]
    count, sums = rows.size, job.scratch.sums[worker]
    for i in range(count):
        lineup[i] = signed(ranks[rows[i]]) << 32 | rows[i]
    sort(lineup[:count], job.scratch.cuts[worker, 2, :count])
    missing = n_present(table, feature)
    clear(sums[BEFORE])
    clear(sums[MISSING])
    while count and lineup[count - 1] >> 32 >= missing:
        count -= 1
        add_row(sums[MISSING], signed(0), job.statistics, lineup[count] & ROW)
    job.scratch.focus[worker].has_missing = count < rows.size
    return count


@jit(inline=True)
def _takes(
    job: Job, worker: int, number: int, costs: Array, at: int, cut: int, limit: float
) -> bool:
    """Make a split the node's, if it costs no more than a limit with NaN on either side."""
    node, right = job.nodes[number], costs[0, at]
    left = costs[1, at] if job.scratch.focus[worker].has_missing else math.inf
    if min(left, right) <= limit:
        node.cut, node.nan_left = cut, right > limit or tied_up_to(left, node.tolerance) < right
    return min(left, right) <= limit


@jit(internal=True)
def _scan(job: Job, worker: int, number: int, count: int, wanted: float) -> float:
    """Give a lineup's lowest cost, or stop at the first split within the `wanted` cost."""
    n_values, cuts = int(evaluate(job.steps.scan, job, worker, count)), job.scratch.cuts[worker]
    best = math.inf
    for way in range(1 + job.scratch.focus[worker].has_missing):
        for i in range(n_values):
            best = cuts[way, i] if cuts[way, i] < best else best
    for i in range(n_values if best <= wanted else 0):
        if _takes(job, worker, number, cuts, i, int(cuts[2, i]), wanted):
            break
    return best


@jit(inline=True)
def _add_bins(sums: Array, cells: Array, first: int, last: int) -> None:
    for c in range(sums.size):
        total = sums[c]
        for b in range(first, last):
            total += cells[unsigned(b * sums.size + c)]
        sums[c] = total


@jit(inline=True)
def _next_bin(job: Job, worker: int, b: int, n_bins: int, limit: float, wanted: float) -> int:
    """Find the first bin from b on whose bound is within a limit, or whose edge is wanted."""
    edges, left = job.scratch.edges[worker], job.scratch.focus[worker].has_missing
    for first in range(b, n_bins, LANES):
        costs = minimum(load(edges[0], first, LANES), load(edges[left], first, LANES))
        lanes = at_most(load(edges[2], first, LANES), limit) | at_most(costs, wanted)
        if lanes:
            return first + lowest_bit(lanes)
    return n_bins


@jit(inline=True)
def _search_bins(
    job: Job, worker: int, number: int, feature: int, limit: float, wanted: float
) -> float:
    """Scan the bins that can still win, as `_scan` would the whole feature."""
    (cells, first, n_bins), edges = _bins_of(job, number, feature), job.scratch.edges[worker]
    sums, starts, best, n_passed = job.scratch.sums[worker], job.table.starts[first:], math.inf, 0
    clear(sums[PASSED])
    b = _next_bin(job, worker, signed(0), n_bins, limit, wanted)
    while b < n_bins:
        if edges[2, b] <= limit:
            _add_bins(sums[PASSED], cells, n_passed, b)
            for c in range(sums.shape[1]):
                sums[BEFORE, c] = sums[PASSED, c]
            count, n_passed = _line_up_bin(job, worker, number, feature, first + b), b
            cost = _scan(job, worker, number, count, wanted)
            if cost <= wanted:
                return cost
            best, limit = min(best, cost), min(limit, cost)
        if _takes(job, worker, number, edges, b, starts[b + 1] - 1 - starts[0], wanted):
            break
        b = _next_bin(job, worker, b + 1, n_bins, limit, wanted)
    return best


@jit(internal=True)
def _search(job: Job, worker: int, number: int, feature: int, limit: float, wanted: float) -> float:
    """Give a feature's lowest cost, if that is below a `limit`, or do as `_scan`."""
    size = job.nodes[number].stop - job.nodes[number].start
    if size >= job.min_binned:
        at_edges, _ = _price_edges(job, worker, number, feature)
        (_, first, n_bins), work = _bins_of(job, number, feature), 0
        starts, bounds = job.table.starts[first:], job.scratch.edges[worker, 2]
        for b in range(n_bins):
            work += (starts[b + 1] - starts[b] + _BIN_COST) * (bounds[b] <= limit)
        can_sort = job.table.codes.size and size < job.scratch.lineup.shape[1]
        if work < SORTING_COST * size or not can_sort:
            return min(at_edges, _search_bins(job, worker, number, feature, limit, wanted))
    return _scan(job, worker, number, _line_up_node(job, worker, number, feature), wanted)


@jit(internal=True)
def _screen_node(job: Job, worker: int, number: int, first: int, last: int) -> None:
    node, n_features = job.nodes[number], job.table.n_features
    results, n_wanted, is_perfect = job.results[node.place], job.n_drawn, False
    _focus(job, worker, number)
    for feature in range(0 if n_wanted < n_features else first, min(last, n_features)):
        # Selection sampling, which draws the same features however they are shared out.
        is_drawn = (
            job.n_drawn == n_features
            or uniform(node.seed, feature) * (n_features - feature) < n_wanted
        )
        n_wanted, cost, bound = n_wanted - is_drawn, math.inf, math.inf
        if feature < first:
            continue
        is_open = is_drawn and not is_perfect  # a tie would go to the earlier feature
        if is_open and node.stop - node.start >= job.min_binned:
            cost, bound = _price_edges(job, worker, number, feature)
        elif is_open:
            cost = _search(job, worker, number, feature, math.inf, -math.inf)
        results[0, feature], results[1, feature] = cost, bound
        is_perfect |= cost <= node.least


@jit()
def screen(job: Job, worker: int, number: int) -> None:
    """Complete some features of a node's histogram and of its sibling's, and price their edges."""
    task, first_bins = job.tasks[number], job.table.first_bins
    n_channels = job.statistics.n_channels
    node, first, last = job.nodes[task.node], GROUP * task.first, GROUP * task.last
    span = slice(first_bins[first] * n_channels, first_bins[last] * n_channels)
    if node.histogram != NONE and node.n_parts == 0:
        call(job.steps.fill, job, worker, number)
    for part in range(node.first_part, node.first_part + node.n_parts - 1):
        add_to(job.histograms[node.histogram, span], job.histograms[part, span], signed(1))
    if task.node == 0 and node.histogram != NONE and job.last_root.size:
        last_root, cells = job.last_root[span], job.histograms[node.histogram, span]
        for i in range(cells.size):
            cells[i] = last_root[i] = last_root[i] + cells[i]
    if node.is_open:
        _screen_node(job, worker, task.node, first, last)
    if node.derived != NONE:
        cells = job.histograms[job.nodes[node.derived].histogram, span]
        add_to(cells, job.histograms[node.histogram, span], signed(-1))
        _screen_node(job, worker, node.derived, first, last)


@jit(inline=True)
def first_tied(job: Job, number: int) -> int:
    """Note a node's best cost so far, and give the first feature that ties with it."""
    node, feature, best = job.nodes[number], 0, math.inf
    costs = job.results[node.place, 0]
    for i in range(costs.size):
        best = costs[i] if costs[i] < best else best
    node.best = max(best, node.least)
    while costs[feature] > tied_up_to(node.best, node.tolerance):
        feature += 1
    return feature


@jit(inline=True)
def _sum_left(job: Job, worker: int, number: int, left: Array) -> None:
    """Add up what a node's split sends left."""
    table, node = job.table, job.nodes[number]
    lineup, feature = job.scratch.lineup[worker], node.feature
    offset = table.starts[table.first_bins[node.feature]]
    clear(left)
    if node.stop - node.start < job.min_binned:
        count = node.stop - node.start  # which are still lined up
    else:
        (cells, first, _), count = _bins_of(job, number, feature), 0
        b, last = first, table.first_bins[feature + 1] - 1
        while b < last and table.starts[b + 1] - 1 - offset <= node.cut:
            b += 1
        is_reached = table.starts[b] - offset <= node.cut
        _add_bins(left, cells, signed(0), b - first + (is_reached and not table.mixed[b]))
        if is_reached and table.mixed[b]:
            count = _line_up_bin(job, worker, number, feature, b)
    for i in range(count):
        if lineup[i] >> 32 <= node.cut:
            add_row(left, signed(0), job.statistics, lineup[i] & ROW)
    if node.nan_left:
        add_to(left, job.scratch.sums[worker, MISSING], signed(1))


@jit()
def refine(job: Job, worker: int, number: int) -> None:
    """Make one feature's cost exact, or with no feature decide the node's split."""
    task = job.tasks[number]
    node = job.nodes[task.node]
    _focus(job, worker, task.node)
    if task.first != NONE:
        job.results[node.place, 0, task.first] = _search(
            job, worker, task.node, task.first, task.limit, -math.inf
        )
        return
    node.feature, node.cut = first_tied(job, task.node), NONE
    if node.best <= node.worth and node.best < math.inf:
        wanted = tied_up_to(node.best, node.tolerance)
        _search(job, worker, task.node, node.feature, tied_up_to(wanted, node.tolerance), wanted)
    if node.cut != NONE:
        left, right = job.totals[node.child], job.totals[node.child + 1]
        _sum_left(job, worker, task.node, left)
        for c in range(left.size):
            right[c] = job.totals[task.node, c] - left[c]
