"""Chooses a node's split: the cheapest threshold of any feature.

It takes three steps. If several tasks share a node, the scheduler runs each step as tasks of its
own. Otherwise the node's one task takes them all, while its histogram is in the cache.

1. `screen_features` evaluates some thresholds of each feature, and bounds the rest.
2. `refine_feature` finds the exact cost of each feature whose bound can still win.
3. `choose_split` takes the best feature, and finds its threshold.

Among tied splits, the lowest feature wins, and then the lowest threshold.
"""

import math

from ..._runtime import Array, jit
from ..._runtime.team import evaluate
from ..binning.table import ROW_BITS, first_rank
from ..random_numbers import uniform
from .histogram import complete_histogram
from .membership import mark_rows
from .node_queue import use_worker_slot_if_possible
from .records import NONE, ROOT, ZERO, Learner, n_rows_in
from .sorted_thresholds import (
    add_bins,
    feature_bins,
    highest_tied_cost,
    limit_for_ties,
    list_rows_of_bin,
    uses_histogram,
)
from .split_costs import size_of
from .statistics import add_row, add_sums, clear

_HIGHEST_LIMIT = 1e300  # finite, so that a bin with no allowed threshold is never searched


@jit(internal=True)
def _start_on_node(learner: Learner, worker: int, node: int) -> None:
    """Copy a node's sums to the workspace, and list the channels that the criterion must read."""
    statistics = learner.statistics
    sums = learner.tree.sums[node]
    active = learner.workspace.sums.active_channels[worker]
    n_classes = statistics.n_channels - statistics.common_width
    n_active = 0
    if n_classes == 0:
        for channel in range(statistics.n_common):
            active[channel] = channel
        n_active = statistics.n_common
    for label in range(n_classes):
        channel = statistics.common_width + label
        if sums[channel] == 0 and n_classes > 2:  # the node has no row of this class
            continue
        active[n_active] = channel
        n_active += 1
        if label < statistics.n_common:  # one against the rest: the class has a common channel too
            active[n_active] = label
            n_active += 1
    for channel in range(statistics.n_channels):
        learner.workspace.sums.node[worker, channel] = sums[channel]
    search = learner.workspace.search[worker]
    search.node = node
    search.n_parts = 1
    search.n_active = n_active
    search.node_size = size_of(learner, worker, sums)


# These three call `sorted_thresholds.search_feature`, and tell it what is wanted.


@jit(inline=True)
def _screen(learner: Learner, worker: int, feature: int, to_beat: float) -> tuple[float, float]:
    """Give the lowest cost that a quick look finds, and a lower bound on the other thresholds'."""
    search = learner.workspace.search[worker]
    search.is_screening = True
    search.cost_limit = to_beat
    search.accepted_cost = -math.inf
    cost = evaluate(learner.kernels.search_feature, learner, worker, feature)
    return cost, search.lowest_bound


@jit(inline=True)
def _refine(learner: Learner, worker: int, position: int, feature: int) -> tuple[float, int]:
    """Give a feature's cost, which is exact if it is within its limit, and its first tied bin."""
    search = learner.workspace.search[worker]
    search.is_screening = False
    search.cost_limit = learner.candidates.limits[position, feature]
    search.accepted_cost = -math.inf
    search.first_tied_bin = 0
    cost = evaluate(learner.kernels.search_feature, learner, worker, feature)
    return cost, search.first_tied_bin


@jit(inline=True)
def _accept_first_tie(learner: Learner, worker: int, position: int) -> None:
    """Give the node's split the first threshold of its feature that ties with its cost."""
    search = learner.workspace.search[worker]
    split = learner.tree.splits[search.node]
    search.is_screening = False
    search.accepted_cost = highest_tied_cost(split.cost, learner.tree.nodes[search.node].tolerance)
    search.cost_limit = limit_for_ties(learner, search.node, split.cost)
    search.first_tied_bin = learner.candidates.first_tied_bins[position, split.feature]
    evaluate(learner.kernels.search_feature, learner, worker, split.feature)


@jit(internal=True)
def _screen_node(learner: Learner, worker: int, position: int, start: int, stop: int) -> None:
    """Write the candidates' costs and bounds for a range of one node's features."""
    node = learner.queue.batch[position]
    record = learner.tree.nodes[node]
    _start_on_node(learner, worker, node)
    costs = learner.candidates.costs[position]
    bounds = learner.candidates.bounds[position]
    n_features = learner.table.n_features
    uses_all = learner.rules.max_features == n_features
    n_to_draw = learner.rules.max_features
    lowest = math.inf
    # Each feature in turn is drawn with the chance (features still to draw) / (features left).
    # Every task replays those draws from the first feature, so that all agree on them.
    for feature in range(start if uses_all else 0, stop):
        is_drawn = uses_all or uniform(record.seed, feature) * (n_features - feature) < n_to_draw
        if is_drawn:
            n_to_draw -= 1
        if feature < start:
            continue
        costs[feature] = math.inf
        bounds[feature] = math.inf
        learner.candidates.first_tied_bins[position, feature] = 0
        if not is_drawn or lowest <= record.min_cost:  # then a later feature could only tie
            continue
        costs[feature], bounds[feature] = _screen(learner, worker, feature, lowest)
        lowest = min(lowest, costs[feature])


@jit(inline=True)
def _finish_search(learner: Learner, worker: int, position: int) -> None:
    """Take the other two steps, for the node that this worker has just screened."""
    candidates = learner.candidates
    if uses_histogram(learner, learner.queue.batch[position]):
        set_limits(learner, position)
        for feature in range(learner.table.n_features):
            if can_still_win(learner, position, feature):
                cost, first_tied_bin = _refine(learner, worker, position, feature)
                candidates.costs[position, feature] = min(candidates.costs[position, feature], cost)
                candidates.first_tied_bins[position, feature] = first_tied_bin
    _choose(learner, worker, position)


@jit()
def screen_features(learner: Learner, worker: int, task_number: int) -> None:
    """Complete the histogram of a range of features and screen them, also for a derived sibling.

    A node that is too small for a histogram gets its exact costs at once.
    """
    task = learner.tasks.histogram[task_number]
    node = learner.queue.batch[task.position]
    start = task.first_feature
    stop = task.stop_feature
    is_only_task = stop - start == learner.table.n_features
    histogram = learner.histograms.of_node[node]
    slot = histogram.slot
    if slot != NONE:
        if is_only_task:
            use_worker_slot_if_possible(learner, worker, node)
        complete_histogram(learner, worker, task_number)
    n_nodes = 1 if histogram.derived_sibling == NONE else 2
    for position in range(task.position, task.position + n_nodes):
        screened = learner.queue.batch[position]
        if not learner.tree.nodes[screened].is_open:
            continue
        _screen_node(learner, worker, position, start, stop)
        if is_only_task:
            _finish_search(learner, worker, position)
        elif screened != ROOT and uses_histogram(learner, screened):
            mark_rows(learner, screened, start, stop)
    if is_only_task:
        histogram.slot = slot  # which goes back to the pool


@jit(inline=True)
def _leading_feature(learner: Learner, position: int) -> int:
    """Note a node's lowest cost so far in its split. Give the first feature that ties with it."""
    node = learner.queue.batch[position]
    record = learner.tree.nodes[node]
    costs = learner.candidates.costs[position]
    lowest = math.inf
    for feature in range(costs.size):
        if costs[feature] < lowest:
            lowest = costs[feature]
    lowest = max(lowest, record.min_cost)
    learner.tree.splits[node].cost = lowest
    leader = 0
    while costs[leader] > highest_tied_cost(lowest, record.tolerance):
        leader += 1
    return leader


@jit(internal=True)
def set_limits(learner: Learner, position: int) -> None:
    """Write the highest bound at which each feature can still displace the leading one.

    A feature before the leader needs only to tie, with room for the rounding of its bound. The
    leader itself, and any after it, must do better. The small margin there keeps a bound that
    equals the best cost, up to rounding, from starting a search that could only find a tie.
    """
    node = learner.queue.batch[position]
    record = learner.tree.nodes[node]
    leader = _leading_feature(learner, position)
    best_cost = learner.tree.splits[node].cost
    highest = min(record.max_cost, _HIGHEST_LIMIT)
    to_tie = min(highest_tied_cost(best_cost, 2 * record.tolerance), highest)
    to_do_better = min(best_cost - record.tolerance / 1000, highest)
    limits = learner.candidates.limits[position]
    for feature in range(limits.size):
        limits[feature] = to_tie if feature < leader else to_do_better


@jit(inline=True)
def can_still_win(learner: Learner, position: int, feature: int) -> bool:
    """Say whether a feature must be refined. This follows `set_limits`."""
    candidates = learner.candidates
    return candidates.bounds[position, feature] <= candidates.limits[position, feature]


@jit()
def refine_feature(learner: Learner, worker: int, task_number: int) -> None:
    """Search inside a part of one feature's bins that can still win."""
    task = learner.tasks.refine[task_number]
    _start_on_node(learner, worker, learner.queue.batch[task.position])
    search = learner.workspace.search[worker]
    search.part = task.part
    search.n_parts = task.n_parts
    task.cost, task.first_tied_bin = _refine(learner, worker, task.position, task.feature)


@jit(inline=True)
def combine_refined_parts(learner: Learner, tasks: Array) -> None:
    """Make the candidates' costs exact, from tasks in which each feature's parts are in order."""
    for task in tasks:
        node = learner.queue.batch[task.position]
        costs = learner.candidates.costs[task.position]
        first_tied_bins = learner.candidates.first_tied_bins[task.position]
        no_earlier_part_ties = limit_for_ties(learner, node, task.cost) < costs[task.feature]
        if task.part == 0 or no_earlier_part_ties:
            first_tied_bins[task.feature] = task.first_tied_bin
        else:
            first_tied_bins[task.feature] = min(first_tied_bins[task.feature], task.first_tied_bin)
        costs[task.feature] = min(costs[task.feature], task.cost)


@jit()
def choose_split(learner: Learner, worker: int, position: int) -> None:
    """Find the first threshold that ties with a node's lowest cost, if that is worth a split."""
    node = learner.queue.batch[position]
    if learner.tree.nodes[node].is_open:
        _start_on_node(learner, worker, node)
        _choose(learner, worker, position)


@jit(internal=True)
def _choose(learner: Learner, worker: int, position: int) -> None:
    node = learner.queue.batch[position]
    record = learner.tree.nodes[node]
    record.is_open = False
    split = learner.tree.splits[node]
    split.feature = _leading_feature(learner, position)
    if split.cost > record.max_cost or split.cost == math.inf:
        return
    _accept_first_tie(learner, worker, position)
    if split.cut != NONE:
        _sum_left_side(learner, worker, node, learner.candidates.left_sums[position])


@jit(inline=True)
def _sum_left_side(learner: Learner, worker: int, node: int, sums: Array) -> None:
    """Add up what a node's split sends left. It must directly follow the search for the split."""
    table = learner.table
    split = learner.tree.splits[node]
    clear(sums)
    n_listed = n_rows_in(learner, node)  # a small node's rows are all still listed
    if uses_histogram(learner, node):
        cells, first_bin, n_bins = feature_bins(learner, node, split.feature)
        i = ZERO
        while i < n_bins and _highest_rank(learner, split.feature, first_bin + i) <= split.cut:
            i += 1
        add_bins(sums, cells, ZERO, i)
        n_listed = 0
        if first_rank(table, split.feature, first_bin + i) <= split.cut:  # the cut is in this bin
            n_listed = list_rows_of_bin(learner, worker, first_bin + i, ZERO)
    for key in learner.workspace.sorted.keys[worker, :n_listed]:
        if key >> 32 <= split.cut:
            add_row(sums, ZERO, learner.statistics, key & ROW_BITS)
    if split.missing_left:
        add_sums(sums, learner.workspace.sums.missing[worker])


@jit(inline=True)
def _highest_rank(learner: Learner, feature: int, bin_number: int) -> int:
    """Give a rank that none of a bin's rows exceeds."""
    if learner.table.is_mixed[bin_number]:
        return first_rank(learner.table, feature, bin_number + 1) - 1
    return first_rank(learner.table, feature, bin_number)
