"""Decides which nodes are searched next, and lends them histograms from the pool.

Open nodes wait on a stack, so the tree grows roughly depth first and few histograms are in use at
once. Of two children, only the smaller needs a pass over its rows. The larger takes over its
parent's histogram, and is *derived* by subtracting the smaller one's. Such a pair is always
searched in one batch: only the smaller child waits on the stack, and it brings its sibling along.
"""

from ..._runtime import jit
from .records import NONE, ROOT, Learner, batch_size, n_rows_in


@jit(internal=True)
def _push(learner: Learner, node: int, derived_sibling: int) -> None:
    histogram = learner.histograms.of_node[node]
    histogram.slot = NONE
    histogram.is_derived = False
    histogram.is_marked = False
    histogram.derived_sibling = derived_sibling
    counts = learner.queue.counts[0]
    learner.queue.waiting[counts.n_waiting] = node
    counts.n_waiting += 1


@jit(inline=True)
def _return_slot(learner: Learner, node: int) -> None:
    slot = learner.histograms.of_node[node].slot
    if slot != NONE:
        counts = learner.queue.counts[0]
        learner.histograms.free_slots[counts.n_free_slots] = slot
        counts.n_free_slots += 1


@jit(inline=True)
def add_root(learner: Learner) -> None:
    """Queue the root, even if it is not open, since a kept histogram must follow every tree."""
    learner.queue.counts[0].n_waiting = 0
    _push(learner, ROOT, NONE)


@jit(inline=True)
def take_batch(learner: Learner) -> None:
    """Move nodes from the stack to the batch, for as long as there are histograms for them."""
    queue = learner.queue
    counts = queue.counts[0]
    counts.n_batched = 0
    n_kept_for_children = counts.n_free_slots // 2
    while counts.n_waiting and counts.n_batched + 2 <= queue.batch.size:
        node = queue.waiting[counts.n_waiting - 1]
        histogram = learner.histograms.of_node[node]
        has_sibling = histogram.derived_sibling != NONE
        if has_sibling or n_rows_in(learner, node) >= learner.histograms.min_rows:
            is_last_level = learner.tree.nodes[node].depth + 1 >= learner.rules.max_depth
            if counts.n_free_slots == 0:
                break
            if counts.n_free_slots <= n_kept_for_children and not is_last_level:
                break
            counts.n_free_slots -= 1
            histogram.slot = learner.histograms.free_slots[counts.n_free_slots]
        counts.n_waiting -= 1
        queue.batch[counts.n_batched] = node
        counts.n_batched += 1
        if has_sibling:  # it directly follows the node that it is derived from
            queue.batch[counts.n_batched] = histogram.derived_sibling
            counts.n_batched += 1


@jit(inline=True)
def use_worker_slot_if_possible(learner: Learner, worker: int, node: int) -> None:
    """Move a histogram that only one task will read to the slot that is in that worker's cache."""
    pool = learner.histograms
    has_open_children = learner.tree.nodes[node].depth + 1 < learner.rules.max_depth
    may_be_passed_on = has_open_children and n_rows_in(learner, node) > pool.min_derived_rows
    is_filled = pool.of_node[node].n_parts > 0
    slot = pool.first_worker_slot + worker
    if slot < len(pool.slots) and not (may_be_passed_on or is_filled):
        pool.of_node[node].slot = slot


@jit(inline=True)
def add_children(learner: Learner) -> None:
    """Queue the open children of the batch, and pass on or return the batch's histograms."""
    nodes = learner.tree.nodes
    histograms = learner.histograms
    batch = learner.queue.batch[: batch_size(learner)]
    for node in batch:  # first, so that the next loop knows what is free
        if nodes[node].left_child == NONE:
            _return_slot(learner, node)
    for node in batch:
        if nodes[node].left_child == NONE:
            continue
        smaller = nodes[node].left_child
        larger = smaller + 1
        if n_rows_in(learner, smaller) > n_rows_in(learner, larger):
            smaller, larger = larger, smaller
        can_derive = histograms.of_node[node].slot != NONE and learner.queue.counts[0].n_free_slots
        saves_work = n_rows_in(learner, larger) >= histograms.min_derived_rows
        if can_derive and saves_work and nodes[larger].is_open:
            histograms.of_node[larger].slot = histograms.of_node[node].slot
            histograms.of_node[larger].is_derived = True
            histograms.of_node[larger].is_marked = False
            _push(learner, smaller, larger)
            continue
        _return_slot(learner, node)
        for child in (larger, smaller):
            if nodes[child].is_open:
                _push(learner, child, NONE)
