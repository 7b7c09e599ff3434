"""Grows one tree. The leader runs this, and shares each step out among its team.

Open nodes wait on a stack, and are taken in batches. A large node is shared out by blocks of rows,
a middling one by features, and a small one is a task. Of two children, only the smaller gets a pass
over its rows: the larger one's histogram is its parent's, less the smaller one's.
"""

import math

from ..._runtime import jit, signed, unsigned
from ..._runtime.team import call, is_stopped, run
from ..._runtime.vectors.simd import load, store
from ..presort import GROUP
from .gains import TOLERANCE
from .histogram import add_to, clear
from .job import NONE, ROWS_PER_TASK, Job, n_blocks, rows_of, uniform, unpacked
from .partition import n_present
from .scan import SPARE
from .search import first_tied, tied_up_to

TASKS_PER_WORKER = 2
_CELLS_PER_TASK = 8000  # the least work that is worth handing over


@jit()
def begin(job: Job, worker: int, task: int) -> None:
    """Put a block of rows into the root, and add them to the worker's sums."""
    statistics, span, sums = job.statistics, rows_of(job, task), job.scratch.sums[worker, SPARE]
    members, owners = job.members[0, span], job.owners[span]
    for i in range(members.size):
        members[i], owners[i] = span.start + i, 0
    if statistics.n_channels == 2:  # in registers, where no sum waits for a store
        single, both, second, mask = statistics.single[span], 0, 0, (1 << statistics.shift) - 1
        for i in range(single.size):
            both = both + (single[i] & mask)
            second = second + (single[i] & mask) * (single[i] > mask)
        sums[0], sums[1] = sums[0] + both - second, sums[1] + second
        return
    dense, width = statistics.dense[span], statistics.dense.shape[1]
    for c in range(0, width, 4):
        total = load(sums, c, 4)
        for i in range(len(dense)):
            total = total + load(dense, i * width + c, 4)
        store(sums, c, total)
    for word in statistics.single[span]:
        value, label = unpacked(word, statistics.shift)
        sums[unsigned(width) + label] += value


@jit(internal=True)
def _open(job: Job, number: int, start: int, stop: int, depth: int) -> None:
    """Make a node of some members, whose sums are known, and see whether to search it."""
    node, statistics = job.nodes[number], job.statistics
    node.start, node.stop, node.depth = start, stop, depth
    node.child = node.histogram = node.derived = node.cut = NONE
    call(job.steps.assess, job, 0, number)
    size = (
        job.totals[number, statistics.dense.shape[1] - 1] if statistics.is_counted else stop - start
    )
    node.is_open = depth < job.max_depth and size >= 2 * job.min_leaf and node.worth > -math.inf


@jit(inline=True)
def _push(job: Job, number: int) -> None:
    job.stack[job.counts[0].n_stacked] = number
    job.counts[0].n_stacked += 1


@jit(inline=True)
def _take_batch(job: Job) -> None:
    """Take nodes from the stack while they have histograms, and leave some for their children."""
    counts = job.counts[0]
    counts.n_batched, n_spared = 0, counts.n_free // 2
    while counts.n_stacked and counts.n_batched + 2 <= job.batch.size:
        number = job.stack[counts.n_stacked - 1]
        node = job.nodes[number]
        if node.derived != NONE or node.stop - node.start >= job.min_binned:
            if (counts.n_free <= n_spared and node.depth + 1 < job.max_depth) or counts.n_free == 0:
                break
            counts.n_free -= 1
            node.histogram = job.free[counts.n_free]
        counts.n_stacked -= 1
        for each in (number, node.derived):
            if each != NONE:
                job.batch[counts.n_batched], job.nodes[each].place = each, counts.n_batched
                job.nodes[each].n_parts = 0 if each == number else NONE
                counts.n_batched += 1


@jit(internal=True)
def _post(job: Job, n_tasks: int, number: int, first: int, last: int, part: int) -> int:
    task = job.tasks[n_tasks]
    task.node, task.first, task.last, task.part = number, first, last, part
    return n_tasks + 1


@jit(inline=True)
def _screen(job: Job) -> None:
    """Fill the batch's histograms, the large ones in parts, and price the edges of their bins."""
    table, batch = job.table, job.batch[: job.counts[0].n_batched]
    n_groups = job.table.first_bins.size // GROUP
    n_cells, is_sparse, n_rows = job.histograms.shape[1], job.table.row_starts.size > 0, 0
    row_work = table.order.size / table.n_rows * (1 + job.statistics.dense.shape[1] // 8)
    for number in batch:
        node = job.nodes[number]
        n_rows += (node.stop - node.start) * (node.n_parts != NONE)
    n_wanted = TASKS_PER_WORKER * job.team.size if job.team.size > 1 else 1

    n_tasks, next_part = 0, job.free.size
    for number in batch:
        node = job.nodes[number]
        size = node.stop - node.start
        if node.n_parts != NONE and node.histogram != NONE:
            # Each part has a histogram of its own to clear and to add.
            most = min(
                size * row_work / (8 * n_cells + _CELLS_PER_TASK),
                len(job.histograms) - next_part + 1,
            )
            n_parts = int(min(math.ceil(n_wanted * size / n_rows), most))
            if is_sparse or (
                n_parts > 1 and (2 * n_parts * n_rows >= n_wanted * size or n_parts > n_groups)
            ):
                node.first_part, node.n_parts = next_part, max(n_parts, 1)
                next_part += node.n_parts - 1
            for part in range(node.n_parts):
                n_tasks = _post(job, n_tasks, number, signed(0), n_groups, part)
    run(job.team, job.steps.fill, job, n_tasks)

    n_tasks = 0
    for number in batch:
        node = job.nodes[number]
        size = node.stop - node.start
        if node.n_parts != NONE:
            work = size * row_work + 4 * n_cells * (node.histogram != NONE)
            n_slices = math.ceil(n_wanted * max(size / n_rows, 1 / batch.size))
            n_slices = min(n_slices, n_groups, int(work / _CELLS_PER_TASK) + 1)
            for i in range(n_slices):
                first, last = n_groups * i // n_slices, n_groups * (i + 1) // n_slices
                n_tasks = _post(job, n_tasks, number, first, last, signed(0))
    run(job.team, job.steps.screen, job, n_tasks)


@jit(inline=True)
def _decide(job: Job) -> None:
    """Scan the features that can still win or, being lower, tie. Then choose each node's split."""
    counts, n_tasks = job.counts[0], 0
    for number in job.batch[: counts.n_batched]:
        node = job.nodes[number]
        if node.is_open and node.histogram != NONE:
            leader, bounds = first_tied(job, number), job.results[node.place, 1]
            for feature in range(bounds.size):
                tolerance = 2 * node.tolerance if feature < leader else -node.tolerance / 1000
                limit = min(
                    tied_up_to(node.best, tolerance) if feature < leader else node.best + tolerance,
                    node.worth,
                )
                if bounds[feature] <= limit and bounds[feature] < math.inf:
                    job.tasks[n_tasks].limit = min(limit, 1e300)
                    n_tasks = _post(job, n_tasks, number, feature, feature, signed(0))
    run(job.team, job.steps.refine, job, n_tasks)

    n_tasks = 0
    for number in job.batch[: counts.n_batched]:
        if job.nodes[number].is_open:
            job.nodes[number].child, counts.n_nodes = counts.n_nodes, counts.n_nodes + 2
            n_tasks = _post(job, n_tasks, number, signed(NONE), signed(NONE), signed(0))
    run(job.team, job.steps.refine, job, n_tasks)


@jit(inline=True)
def _split(job: Job) -> None:
    """Send the batch's rows to their children, and open those."""
    batch, n_tasks = job.batch[: job.counts[0].n_batched], 0
    for number in batch:
        node = job.nodes[number]
        for start in range(node.start, node.stop if node.cut != NONE else 0, ROWS_PER_TASK):
            n_tasks = _post(
                job, n_tasks, number, start, min(start + ROWS_PER_TASK, node.stop), signed(0)
            )
    run(job.team, job.steps.partition, job, n_tasks)
    first = 0
    for number in batch[: 0 if is_stopped(job.team) else batch.size]:
        node = job.nodes[number]
        if node.cut == NONE:
            node.child = NONE
            continue
        blocks = job.tasks[first : first + (node.stop - node.start - 1) // ROWS_PER_TASK + 1]
        first, middle, node.low = first + blocks.size, node.start, 0
        node.high, node.highest = job.table.order.size, 0
        for block in blocks:
            block.to_left, middle = middle, middle + block.n_left
            node.low, node.high = max(node.low, block.low), min(node.high, block.high)
            node.highest = max(node.highest, block.highest)
        for block in blocks:
            block.to_right = middle + block.first - block.to_left
        for side in range(2):
            job.nodes[node.child + side].seed = int(uniform(~node.seed, side) * 2.0**53)
        _open(job, node.child, node.start, middle, node.depth + 1)
        _open(job, node.child + 1, middle, node.stop, node.depth + 1)
    run(job.team, job.steps.move, job, n_tasks)


@jit(inline=True)
def _push_children(job: Job) -> None:
    """Let a larger child take over its parent's histogram, if that saves work and can be spared."""
    counts, batch = job.counts[0], job.batch[: job.counts[0].n_batched]
    for number in batch:  # first, so that the rest know what is free
        node = job.nodes[number]
        if node.histogram != NONE and node.child == NONE:
            job.free[counts.n_free], counts.n_free = node.histogram, counts.n_free + 1
    for number in batch:
        node = job.nodes[number]
        if node.child == NONE:
            continue
        is_left_larger = 2 * job.nodes[node.child].stop > node.start + node.stop
        small, large = node.child + is_left_larger, node.child + 1 - is_left_larger
        size = job.nodes[large].stop - job.nodes[large].start
        pays = job.nodes[large].is_open and size >= 2 * job.min_binned
        if node.histogram != NONE and pays and counts.n_free:
            job.nodes[large].histogram, job.nodes[small].derived = node.histogram, large
            _push(job, small)
            continue
        if node.histogram != NONE:
            job.free[counts.n_free], counts.n_free = node.histogram, counts.n_free + 1
        for each in (large, small):
            if job.nodes[each].is_open:
                _push(job, each)


@jit(inline=True)
def _log_tree(job: Job) -> None:
    """Write down the splits level by level, and list the leaves."""
    counts, levels, n_listed = job.counts[0], job.stack, 1
    levels[0] = counts.n_leaves = i = 0
    while i < n_listed:
        node, split = job.nodes[levels[i]], job.log.splits[counts.n_logged_splits + i]
        if node.child == NONE:
            split.feature, job.leaves[counts.n_leaves] = NONE, levels[i]
            job.leaf_of[levels[i]] = counts.n_leaves
            job.log.sizes[counts.n_logged_leaves + counts.n_leaves] = node.stop - node.start
            counts.n_leaves += 1
        else:
            missing = n_present(job.table, node.feature)
            is_left_heavier = job.nodes[node.child].weight > (0.5 - TOLERANCE) * node.weight
            split.feature, split.low = node.feature, node.low
            split.high = node.high if node.high < missing else NONE
            split.missing_left = node.nan_left != 0 if node.highest >= missing else is_left_heavier
            levels[n_listed], levels[n_listed + 1] = node.child, node.child + 1
            n_listed = n_listed + 2
        i += 1
    counts.n_logged_splits += n_listed
    counts.n_logged_leaves += counts.n_leaves


@jit()
def grow(job: Job, worker: int, seed: int) -> None:
    """Grow the tree for the statistics, and log it. `seed` draws each node's features."""
    counts, sums = job.counts[0], job.scratch.sums
    counts.n_nodes, counts.n_stacked, job.nodes[0].seed = 1, 0, seed
    for each in range(job.team.size):
        clear(sums[each, SPARE])
    run(job.team, job.steps.begin, job, n_blocks(job))
    clear(job.totals[0])
    for each in range(job.team.size):
        add_to(job.totals[0], sums[each, SPARE], signed(1))
    _open(job, signed(0), signed(0), job.table.n_rows, signed(0))
    _push(job, signed(0))  # even if it is pure, since its histogram may be kept
    while counts.n_stacked:
        _take_batch(job)
        _screen(job)
        _decide(job)
        _split(job)
        if is_stopped(job.team):
            return
        _push_children(job)
    _log_tree(job)


@jit(inline=True)
def new_leaves(job: Job) -> slice:
    """Give the last tree's place among the logged leaves."""
    return slice(
        job.counts[0].n_logged_leaves - job.counts[0].n_leaves, job.counts[0].n_logged_leaves
    )


@jit(inline=True)
def has_room(job: Job, n_trees: int) -> bool:
    """Say whether the log can take a round of so many trees, however large they grow."""
    counts, log = job.counts[0], job.log
    return counts.n_logged_leaves + n_trees * job.leaves.size <= log.sizes.size and not is_stopped(
        job.team
    )
