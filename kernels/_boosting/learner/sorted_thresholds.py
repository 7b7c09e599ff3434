"""Finds the best threshold of one feature in one node, exactly.

Every node of every tree is searched here. At the root of a tree of depth 1, this is the stump
search.

A node with few rows sorts them by the feature, and evaluates every threshold between them.

A larger node has a histogram, which gives the cost of each threshold between two bins, and a lower
bound for the thresholds inside each bin (`criteria` proves it). Only the bins whose bound can still
win are searched row by row. There are usually few of them, so the exact search costs little more
than one that knows only the bins.

The bound holds for a bin of any size, and is tighter the smaller the bin is. The search uses it at
three sizes, each to rule out most of the work of the next:

1. A feature's bins are merged into a few dozen. Their bounds rule out most features.
2. The bounds of the bins themselves rule out most bins of the features that are left.
3. `split_costs` cuts the rows of each bin that is left into still smaller bins, and bounds those.

The caller says what it wants in the workspace's `search` record, which `workspace` describes.
"""

import math

from ..._runtime import Array, jit, signed, unsigned
from ..._runtime.sorting import sort
from ..._runtime.team import evaluate
from ..._runtime.vectors.simd import at_most, load, lowest_bit, minimum, splat, store
from ..binning.table import ROW_BITS, STARTS_RUN, first_rank, missing_rank
from .membership import bit_of_row, mark_rows
from .records import ROOT, ZERO, Learner, n_rows_in
from .split_costs import evaluate_bins, lowest_of
from .statistics import CHANNELS_PER_VECTOR, add_row, clear
from .workspace import COARSE_BINS, LANES, MIN_ROWS_PER_SEARCH, MISSING_LEFT, MISSING_RIGHT

# Times, in units of the time that it takes to look at one of a bin's rows.
SORTING_TIME = 16  # for each of a node's rows
_BIN_TIME = 200  # to start on a bin


@jit(inline=True)
def highest_tied_cost(cost: float, tolerance: float) -> float:
    """Give the highest cost that ties with a given one."""
    return cost + tolerance + 1e-10 * abs(cost)


@jit(inline=True)
def limit_for_ties(learner: Learner, node: int, cost: float) -> float:
    """Give a limit on bounds that admits every tie of a cost, although bounds are rounded too."""
    tolerance = learner.tree.nodes[node].tolerance
    return highest_tied_cost(highest_tied_cost(cost, tolerance), tolerance)


@jit(inline=True)
def uses_histogram(learner: Learner, node: int) -> bool:
    """Say whether a node has enough rows to be searched through its histogram."""
    return n_rows_in(learner, node) >= learner.histograms.min_rows


@jit()
def search_feature(learner: Learner, worker: int, feature: int) -> float:
    """Search one feature of the node in hand, for one of the splitter's three steps.

    - To screen, it stops at the edges of the bins, and leaves a `lowest_bound` for the rest.
    - To refine, it gives the lowest cost. That is exact if it is at most `cost_limit`. It also
      notes the `first_tied_bin`. Both are of one `part` of the bins, if there are several.
    - To choose, it makes the first threshold within `accepted_cost` the node's split. It looks
      inside the bins only from the `first_tied_bin` on.
    """
    search = learner.workspace.search[worker]
    search.feature = feature
    search.lowest_bound = math.inf
    if uses_histogram(learner, search.node):
        edge_cost = _evaluate_edges(learner, worker, feature)
        if search.is_screening:
            return edge_cost
        if search.accepted_cost == -math.inf:
            to_beat = min(search.cost_limit, edge_cost)
            search.cost_limit = limit_for_ties(learner, search.node, to_beat)
        for i in range(search.first_tied_bin):
            learner.workspace.costs.bin_bounds[worker, i] = math.inf
        if search.n_parts > 1:
            _keep_own_part(learner, worker, feature)
        if not _is_sorting_faster(learner, worker, feature):
            return _search_bins(learner, worker, feature, edge_cost)
    return _search_sorted_rows(learner, worker, _sort_node(learner, worker, feature))


@jit(inline=True)
def feature_bins(learner: Learner, node: int, feature: int) -> tuple[Array, int, int]:
    """Give a feature's cells in a node's histogram, its first bin, and its number of bins.

    That number leaves out the bin of missing values, which comes last.
    """
    first_bin = learner.table.first_bins[feature]
    n_bins = learner.table.first_bins[feature + 1] - first_bin - 1
    slot = learner.histograms.of_node[node].slot
    cells = learner.histograms.slots[slot, first_bin * learner.statistics.n_channels :]
    return cells, first_bin, n_bins


@jit(inline=True)
def _read_missing_bin(learner: Learner, worker: int, cells: Array, n_bins: int) -> None:
    """Start on a feature's bins: nothing comes before them, and the missing values are last."""
    workspace = learner.workspace
    n_channels = learner.statistics.n_channels
    missing_bin = cells[n_bins * n_channels :]
    # The lanes beyond the last channel belong to the next bin. They are copied, but never used.
    for channel in range(0, n_channels, CHANNELS_PER_VECTOR):
        store(workspace.sums.before[worker], channel, splat(0, CHANNELS_PER_VECTOR))
        missing = load(missing_bin, channel, CHANNELS_PER_VECTOR)
        store(workspace.sums.missing[worker], channel, missing)
    any_bits = 0
    for channel in range(n_channels):
        any_bits |= missing_bin[unsigned(channel)]
    workspace.search[worker].has_missing = any_bits != 0


@jit(inline=True)
def _merge_bins(cells: Array, n_bins: int, n_channels: int, merged: Array) -> int:
    """Add up neighbouring bins, so that at most COARSE_BINS are left. Give their number."""
    width = (n_bins + COARSE_BINS - 1) // COARSE_BINS
    n_merged = 0
    for start in range(0, n_bins, width):
        stop = min(start + width, n_bins)
        # The lanes beyond the last channel are overwritten by the next bin, or never read.
        for channel in range(0, n_channels, CHANNELS_PER_VECTOR):
            total = load(cells, start * n_channels + channel, CHANNELS_PER_VECTOR)
            for i in range(unsigned(start + 1), unsigned(stop)):
                total = total + load(cells, signed(i) * n_channels + channel, CHANNELS_PER_VECTOR)
            store(merged, n_merged * n_channels + channel, total)
        n_merged += 1
    return n_merged


@jit(inline=True)
def _evaluate_edges(learner: Learner, worker: int, feature: int) -> float:
    """Evaluate the thresholds between a feature's bins, and bound those inside them.

    Give the lowest cost, and note the lowest bound. Screening first tries merged bins, and stops
    there if their bounds are above the limit.
    """
    workspace = learner.workspace
    search = workspace.search[worker]
    cells, first_bin, n_bins = feature_bins(learner, search.node, feature)
    _read_missing_bin(learner, worker, cells, n_bins)
    costs = workspace.costs.edge_costs[worker]
    bounds = workspace.costs.bin_bounds[worker]
    if search.is_screening and n_bins > 2 * COARSE_BINS:
        merged = workspace.sorted.histogram[worker]
        n_merged = _merge_bins(cells, n_bins, learner.statistics.n_channels, merged)
        edge_cost = evaluate_bins(learner, worker, merged, n_merged, costs, ZERO, bounds)
        search.lowest_bound = lowest_of(bounds, n_merged)
        if search.lowest_bound > search.cost_limit:
            return edge_cost

    has_mixed_bins = learner.table.has_mixed_bins[feature]
    wanted_bounds = bounds if has_mixed_bins else bounds[:0]
    edge_cost = evaluate_bins(learner, worker, cells, n_bins, costs, ZERO, wanted_bounds)
    if search.is_screening and not has_mixed_bins:
        search.lowest_bound = math.inf
        return edge_cost
    is_mixed = learner.table.is_mixed[first_bin:]
    for i in range(unsigned(n_bins)):  # a bin of one value has no threshold inside
        bounds[i] = bounds[i] if is_mixed[i] else math.inf
    search.lowest_bound = lowest_of(bounds, n_bins)
    return edge_cost


@jit(inline=True)
def _keep_own_part(learner: Learner, worker: int, feature: int) -> None:
    """Cut the bins that can still win into equal parts, and rule out those of the other parts."""
    search = learner.workspace.search[worker]
    _, _, n_bins = feature_bins(learner, search.node, feature)
    bounds = learner.workspace.costs.bin_bounds[worker]
    n_candidates = 0
    for i in range(n_bins):
        n_candidates += bounds[i] <= search.cost_limit
    n_passed = 0
    for i in range(n_bins):
        if bounds[i] <= search.cost_limit:
            if n_passed * search.n_parts // n_candidates != search.part:
                bounds[i] = math.inf
            n_passed += 1


@jit(inline=True)
def _is_sorting_faster(learner: Learner, worker: int, feature: int) -> bool:
    """Say whether so many bins can still win that sorting all the node's rows costs less."""
    search = learner.workspace.search[worker]
    n_rows = n_rows_in(learner, search.node)
    if learner.table.is_sparse or n_rows >= learner.workspace.sorted.keys.shape[1]:
        return False
    _, first_bin, n_bins = feature_bins(learner, search.node, feature)
    starts = learner.table.bin_starts[first_bin:]
    bounds = learner.workspace.costs.bin_bounds[worker]
    work = 0
    for i in range(n_bins):
        if bounds[i] <= search.cost_limit:
            work += starts[i + 1] - starts[i] + _BIN_TIME
    return work >= SORTING_TIME * n_rows


@jit(inline=True)
def _search_bins(learner: Learner, worker: int, feature: int, lowest: float) -> float:
    """Go from left to right, and search inside the bins that can beat or tie the `lowest` cost."""
    workspace = learner.workspace
    search = workspace.search[worker]
    cells, first_bin, n_bins = feature_bins(learner, search.node, feature)
    bounds = workspace.costs.bin_bounds[worker]
    n_channels = learner.statistics.n_channels
    passed = workspace.sums.passed_bins[worker, :n_channels]
    clear(passed)
    n_passed = ZERO
    search.first_tied_bin = n_bins
    start = _next_candidate(learner, worker, bounds, ZERO, n_bins)
    while start < n_bins:
        stop = start + 1
        if bounds[start] <= search.cost_limit:
            add_bins(passed, cells, n_passed, start)
            n_passed = start
            for channel in range(n_channels):
                workspace.sums.before[worker, channel] = passed[channel]
            n_rows = list_rows_of_bin(learner, worker, first_bin + start, ZERO)
            # A deep node has few rows in a bin, so neighbouring bins are evaluated together.
            while (
                n_rows < MIN_ROWS_PER_SEARCH and stop < n_bins and bounds[stop] <= search.cost_limit
            ):
                n_rows = list_rows_of_bin(learner, worker, first_bin + stop, n_rows)
                stop += 1
            cost = _search_sorted_rows(learner, worker, n_rows)
            if cost <= search.accepted_cost:
                return cost
            tie_limit = limit_for_ties(learner, search.node, cost)
            if tie_limit < lowest:  # then nothing before these bins ties
                search.first_tied_bin = start
            elif cost <= search.cost_limit:
                search.first_tied_bin = min(search.first_tied_bin, start)
            lowest = min(lowest, cost)
            search.cost_limit = min(search.cost_limit, tie_limit)
        last_rank = first_rank(learner.table, feature, first_bin + stop) - 1
        if _accept(learner, worker, workspace.costs.edge_costs[worker], stop - 1, last_rank):
            break
        start = _next_candidate(learner, worker, bounds, stop, n_bins)
    return lowest


@jit(inline=True)
def _next_candidate(learner: Learner, worker: int, bounds: Array, start: int, n_bins: int) -> int:
    """Find the next bin that is worth searching, or after which the threshold is accepted."""
    search = learner.workspace.search[worker]
    costs = learner.workspace.costs.edge_costs[worker]
    for first in range(start, n_bins, LANES):
        edge_costs = load(costs, first, LANES)
        if search.has_missing:
            edge_costs = minimum(edge_costs, load(costs[MISSING_LEFT], first, LANES))
        lanes = at_most(load(bounds, first, LANES), search.cost_limit)
        lanes |= at_most(edge_costs, search.accepted_cost)
        if lanes:
            return first + lowest_bit(lanes)
    return n_bins


@jit(inline=True)
def add_bins(sums: Array, cells: Array, start: int, stop: int) -> None:
    """Add a range of a feature's bins to sums that have one entry for each channel."""
    for channel in range(sums.size):
        total = sums[channel]
        for i in range(start, stop):
            total += cells[unsigned(i * sums.size + channel)]
        sums[channel] = total


@jit(internal=True)
def list_rows_of_bin(learner: Learner, worker: int, bin_number: int, n_listed: int) -> int:
    """Append the node's rows in one bin to so many sorted rows, and give the new number."""
    table = learner.table
    node = learner.workspace.search[worker].node
    histogram = learner.histograms.of_node[node]
    if node != ROOT and not histogram.is_marked:  # then this task has the node to itself
        mark_rows(learner, node, ZERO, table.n_features)
    bitmap = learner.histograms.bitmaps[histogram.slot]
    keys = learner.workspace.sorted.keys[worker]
    entries = table.sorted_rows[table.bin_starts[bin_number] : table.bin_starts[bin_number + 1]]
    bin_rank = first_rank(table, learner.workspace.search[worker].feature, bin_number)
    rank = bin_rank
    count = unsigned(n_listed)
    for i in range(entries.size):
        row = entries[i] & ROW_BITS
        if entries[i] >= STARTS_RUN:
            rank = bin_rank + i
        # Every row is written, and only the node's own advance. A branch would be mispredicted.
        keys[count] = rank << 32 | row
        count += unsigned(1) if node == ROOT else bit_of_row(bitmap, row)
    return signed(count)


@jit(inline=True)
def _sort_node(learner: Learner, worker: int, feature: int) -> int:
    """Sort all the node's rows, and count those that have a value. The others are added up."""
    workspace = learner.workspace
    search = workspace.search[worker]
    node = learner.tree.nodes[search.node]
    rows = learner.partition.sample_indices[node.start : node.stop]
    ranks = learner.table.ranks[feature * learner.table.n_rows :]
    keys = workspace.sorted.keys[worker, : rows.size]
    for i in range(rows.size):
        keys[i] = signed(ranks[rows[i]]) << 32 | rows[i]
    # The keys are distinct, so the payloads that `sort` moves along with them do not matter.
    sort(keys, workspace.sorted.cuts[worker, : rows.size])

    missing_sums = workspace.sums.missing[worker]
    clear(missing_sums)
    clear(workspace.sums.before[worker])
    missing = missing_rank(learner.table, feature)
    n_present = rows.size
    while n_present and keys[n_present - 1] >> 32 >= missing:
        n_present -= 1
        add_row(missing_sums, ZERO, learner.statistics, keys[n_present] & ROW_BITS)
    search.has_missing = n_present < rows.size
    return n_present


@jit(internal=True)
def _search_sorted_rows(learner: Learner, worker: int, n_rows: int) -> float:
    """Give the lowest cost among the sorted rows, and accept the first threshold that qualifies."""
    if n_rows == 0:
        return math.inf
    search = learner.workspace.search[worker]
    n_thresholds = int(evaluate(learner.kernels.evaluate_sorted_rows, learner, worker, n_rows))
    costs = learner.workspace.sorted.costs[worker]
    lowest = math.inf
    for side in range(1 + search.has_missing):
        for i in range(n_thresholds):
            if costs[side, i] < lowest:
                lowest = costs[side, i]
    if lowest <= search.accepted_cost:
        for i in range(n_thresholds):
            if _accept(learner, worker, costs, i, learner.workspace.sorted.cuts[worker, i]):
                break
    return lowest


@jit(internal=True)
def _accept(learner: Learner, worker: int, costs: Array, at: int, cut: int) -> bool:
    """Make a threshold the node's split if it is cheap enough, and say whether it was.

    Missing values go right, unless sending them left is better by more than a tie.
    """
    search = learner.workspace.search[worker]
    right_cost = costs[MISSING_RIGHT, at]
    left_cost = costs[MISSING_LEFT, at] if search.has_missing else math.inf
    if min(left_cost, right_cost) > search.accepted_cost:
        return False
    split = learner.tree.splits[search.node]
    tolerance = learner.tree.nodes[search.node].tolerance
    split.cut = cut
    is_left_better = right_cost > highest_tied_cost(left_cost, tolerance)
    split.missing_left = is_left_better or right_cost > search.accepted_cost
    return True
