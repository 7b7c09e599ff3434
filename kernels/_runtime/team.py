"""Lets one worker of a parallel kernel lead the others through many short steps.

Growing a tree takes thousands of parallel steps of a few microseconds each, which is less than it
costs to start threads from Python. So `lead` makes one call of one `Parallel` kernel. Its first
worker, the *leader*, runs the algorithm as serial code, and calls `run` to share out a step. The
other workers spin until a step is posted, and then take its tasks.

A *step* is a compiled function ``step(state, worker, task)``. The state is a named tuple, which
the step receives as a `Reference`. Steps are called by address: see `routines`.

Each worker first takes its own *share* of a step's tasks, which is a range of them, and then helps
with the others' shares. So in steps that have a task for each block of rows, a block mostly stays
in one core's cache. The leader takes tasks too, and waits only for those that others have begun. A
thread that starts late, or never, delays nobody.

Where bounds are checked, a step can raise an IndexError. That stops the team as Ctrl-C does, and
the error is raised from `lead` once every worker has left the step.
"""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import float64, int64, types
from numba.extending import intrinsic

from .arrays import Array
from .atomics import atomic_load, atomic_store, back_off, compare_and_swap, fetch_add, field_pointer
from .compiling import jit, signed
from .internals import cgutils, raise_again
from .interrupts import on_another_thread
from .parallel import Parallel, claim
from .references import Reference, as_address, refer_to
from .routines import Routines

_LEADER = 0

# Tasks are numbered on through all the steps, so the counts only ever rise. The padding keeps
# fields that different workers write on different cache lines.
_PADDING = np.dtype((np.int64, 15))
_COUNTERS = np.dtype(
    [
        ("n_done", np.int64),  # tasks that have ended
        ("padding_1", _PADDING),
        ("n_posted", np.int64),  # tasks that the leader has offered
        ("first_task", np.int64),  # the number of the current step's first task
        ("step", np.int64),  # the address of the current step
        ("state", np.int64),  # the address of its state
        ("has_ended", np.int64),  # set once the leader has returned
        ("padding_2", _PADDING),
        ("is_stopped", np.int64),  # set by Ctrl-C, or by an error
        ("error", np.int64),  # the address of Numba's description of the first error
        ("padding_3", _PADDING),
    ],
    align=True,
)
_SHARE = np.dtype([("next_task", np.int64), ("stop_task", np.int64), ("padding", _PADDING)])

_STEPS = Routines(types.none, int64, int64, int64)
_STEPS_WITH_RESULT = Routines(float64, int64, int64, int64)
# In compiled code, these call a step on the calling thread: (address, state, worker, task).
call = _STEPS.call
evaluate = _STEPS_WITH_RESULT.call

_reference_types: dict[type, Reference] = {}  # by the class of the state, since typeof is slow


class Team(NamedTuple):
    """The workers of one kernel."""

    counters: Array  # one record, which all of them share
    shares: Array  # _SHARE, one for each
    size: int


def team_of(n_workers: int) -> Team:
    """Allocate a team."""
    return Team(np.zeros(1, _COUNTERS), np.zeros(n_workers, _SHARE), n_workers)


def address_of(step: Callable[..., Any], state: Any, *, evaluates: bool = False) -> int:
    """Compile a step for states of this class, and return its address for `run` or `call`.

    A step that `evaluates` returns a float64, and is called with `evaluate`.
    """
    if type(state) not in _reference_types:
        _reference_types[type(state)] = Reference(numba.typeof(state))
    routines = _STEPS_WITH_RESULT if evaluates else _STEPS
    return routines.address_of(step, _reference_types[type(state)], int64, int64)


def lead(team: Team, step: Callable[..., Any], state: Any, number: int, is_long: bool) -> None:
    """Call ``step(state, 0, number)`` as the leader, with the rest of the team standing by.

    If the call `is_long`, Ctrl-C stops the team, and the leader must poll `is_stopped`.
    """
    team.counters["has_ended"] = 0
    address = address_of(step, state)

    def work() -> None:
        _work_in_team(team.size, team.size, team, address, state, number)

    def stop() -> None:
        team.counters["is_stopped"] = 1

    if is_long and threading.current_thread() is threading.main_thread():
        on_another_thread(work, stop)  # the main thread sees Ctrl-C only outside kernels
    else:
        work()


@jit(inline=True)
def is_stopped(team: Team) -> bool:
    """Say whether the team was stopped. From then on `run` skips its tasks."""
    return atomic_load(team.counters[0], "is_stopped") != 0


@jit(internal=True)
def run(team: Team, step: int, state: Any, n_tasks: int) -> None:
    """As the leader, have the team call a step for each of `n_tasks` tasks, and wait for them."""
    if team.size == 1 or n_tasks <= 1:
        for task in range(n_tasks):
            if not is_stopped(team):
                call(step, state, _LEADER, task)
        return

    counters = team.counters[0]
    counters.step = step
    counters.state = as_address(state)
    first = counters.n_posted
    end = first + n_tasks
    counters.first_task = first
    counters.n_posted = end
    for worker in range(team.size):
        share = team.shares[worker]
        atomic_store(share, "next_task", first + n_tasks * worker // team.size)
        # Raising the stop is what shows these tasks to the others.
        atomic_store(share, "stop_task", first + n_tasks * (worker + 1) // team.size)
    n_failed_tries = 0
    while atomic_load(counters, "n_done") < end:
        if _try_a_task(team, signed(_LEADER)):
            n_failed_tries = 0
        else:
            back_off(n_failed_tries)
            n_failed_tries += 1


@intrinsic
def _call_or_stop(typing: Any, counters: Any, step: Any, state: Any, worker: Any, task: Any) -> Any:
    """Call a step. If bounds are checked and it raises, keep the error and stop the team.

    A worker that left at once would leave the others waiting for it, or, if it is the leader,
    reading a state that was on its stack.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        record, address, *arguments = values
        status, _ = _STEPS.emit_call(context, builder, address, arguments)
        if not context.enable_boundscheck:
            return
        with cgutils.if_unlikely(builder, status.is_error):
            zero = context.get_constant(int64, 0)
            one = context.get_constant(int64, 1)
            error = builder.ptrtoint(status.excinfoptr, zero.type)
            first_error = field_pointer(builder, counters, record, "error")
            builder.cmpxchg(first_error, zero, error, "acq_rel", "acquire")
            stop_flag = field_pointer(builder, counters, record, "is_stopped")
            builder.store_atomic(one, stop_flag, "release", align=8)

    return types.none(counters, int64, int64, int64, int64), generate


@intrinsic
def _raise_any_error(typing: Any, counters: Any) -> Any:
    """Raise the error that `_call_or_stop` has kept, if there is one."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not context.enable_boundscheck:
            return
        error = builder.load(field_pointer(builder, counters, values[0], "error"))
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, error)):
            raise_again(context, builder, error)

    return types.none(counters), generate


@jit(inline=True)
def _claim_a_task(team: Team, worker: int) -> int:
    """Take the next task of a worker's own share, or else of another's. Give -1 if none is left."""
    for i in range(team.size):
        share = team.shares[(worker + i) % team.size]
        task = atomic_load(share, "next_task")
        while task < atomic_load(share, "stop_task"):
            if compare_and_swap(share, "next_task", task, task + 1):
                return task
            task = atomic_load(share, "next_task")
    return -1


@jit(internal=True)
def _try_a_task(team: Team, worker: int) -> bool:
    """Do one task of the current step, and say whether there was one."""
    task = _claim_a_task(team, worker)
    if task < 0:
        return False
    # The leader changes these fields only after every task of the step is done.
    counters = team.counters[0]
    if not atomic_load(counters, "is_stopped"):
        task_in_step = task - counters.first_task
        _call_or_stop(counters, counters.step, counters.state, worker, task_in_step)
    fetch_add(counters, "n_done", 1)
    return True


@Parallel
@jit(internal=True)
def _work_in_team(_: int, queue: Array, team: Team, step: int, state: Any, number: int) -> None:
    counters = team.counters[0]
    # The queue hands out the roles, so whichever thread starts first is the leader.
    for worker in claim(queue):
        if worker == _LEADER:
            _call_or_stop(counters, step, refer_to(state), _LEADER, number)
            fetch_add(counters, "has_ended", 1)
            _raise_any_error(counters)
        n_failed_tries = 0
        while not atomic_load(counters, "has_ended"):
            if _try_a_task(team, worker):
                n_failed_tries = 0
            else:
                back_off(n_failed_tries)
                n_failed_tries += 1
