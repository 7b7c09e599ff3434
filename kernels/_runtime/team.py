"""Lets one worker of a kernel lead: it runs plain serial code, and shares out steps as it goes.

A *step* is a kernel ``step(state, worker, task)``. Its state is a named tuple behind one pointer,
a `Reference`, and it is called by address, so a step is compiled only if it is needed. The leader
waits only for tasks that others have begun, so a thread that never starts delays nobody.
"""

import hashlib
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import float64, int64, types
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_cast,
    lower_getattr_generic,
    models,
    register_model,
)

from .arrays import Array
from .atomics import compare_and_swap, fetch_add, peek, wait
from .compiling import Routines, jit, signed
from .internals import AttributeTemplate, Conversion, cgutils
from .threads import Parallel, claim, on_threads

_WORD = ir.IntType(64)
# The counters, on cache lines of their own. The first three only ever rise.
_TAKEN, _DONE, _POSTED, _FIRST, _STEP, _STATE, _ENDED, _STOPPED = 0, 16, 32, 33, 34, 35, 36, 48


class Reference(types.Type):
    """Numba's type for the address of a named tuple, whose fields read as its own do."""

    def __init__(self, target: Any) -> None:
        self.target, digest = target, hashlib.sha256(str(target).encode()).hexdigest()
        super().__init__(f"Reference({target.instance_class.__name__}_{digest[:6]})")

    def field(self, name: str) -> Any:
        """Give a field's type. A tuple within is referred to as well."""
        kind = self.target[self.target.fields.index(name)]
        return Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind

    def can_convert_to(self, typing: Any, other: Any) -> Any:
        """Pass as a word."""
        return Conversion.safe if other == int64 else None


register_model(Reference)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORD))
lower_cast(Reference, int64)(lambda context, builder, source, target, value: value)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        return reference.field(name) if name in reference.target.fields else None


@lower_getattr_generic(Reference)
def _field(context: Any, builder: Any, reference: Reference, address: Any, name: str) -> Any:
    whole = builder.inttoptr(address, context.get_value_type(reference.target).as_pointer())
    field = cgutils.gep_inbounds(builder, whole, 0, reference.target.fields.index(name))
    if isinstance(reference.field(name), Reference):
        return builder.ptrtoint(field, _WORD)
    value = builder.load(field)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@intrinsic
def _refer_to(typing: Any, state: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, values[0]), _WORD)

    return Reference(state)(state), generate


@intrinsic
def _word(typing: Any, value: Any) -> Any:
    return int64(int64), lambda context, builder, signature, values: values[0]


_STEPS, _FORMULAS = (Routines(result, int64, int64, int64) for result in (types.none, float64))
call, evaluate = _STEPS.call, _FORMULAS.call
_references: dict[type, Reference] = {}


def address_of(step: Callable[..., Any], state: Any, *, evaluates: bool = False) -> int:
    """Compile a step for states like this one, to `call`, to `run` or to `evaluate`."""
    if type(state) not in _references:
        _references[type(state)] = Reference(numba.typeof(state))
    routines = _FORMULAS if evaluates else _STEPS
    return routines.address_of(step, _references[type(state)], int64, int64)


class Team(NamedTuple):
    """The workers of one kernel."""

    counters: Array
    size: int


def team_of(n_workers: int) -> Team:
    """Allocate a team."""
    return Team(np.zeros(64, np.int64), n_workers)


@jit(inline=True)
def is_stopped(team: Team) -> bool:
    """Say whether Ctrl-C has come. From then on no task is run."""
    return peek(team.counters, _STOPPED) != 0


@jit(internal=True)
def _try_a_task(counters: Array, worker: int) -> bool:
    task = peek(counters, _TAKEN)
    if task >= peek(counters, _POSTED):
        return False
    if compare_and_swap(counters, _TAKEN, task, task + 1):
        if not peek(counters, _STOPPED):
            call(counters[_STEP], counters[_STATE], worker, task - counters[_FIRST])
        fetch_add(counters, _DONE, 1)
    return True


@jit(internal=True)
def run(team: Team, step: int, state: Any, n_tasks: int) -> None:
    """As the leader, have the team do each task of a step."""
    counters, n_tries = team.counters, 0
    if team.size == 1 or n_tasks <= 1:
        for task in range(n_tasks):
            if not is_stopped(team):
                call(step, state, 0, task)
        return
    counters[_STEP], counters[_STATE], counters[_FIRST] = step, _word(state), counters[_POSTED]
    end = fetch_add(counters, _POSTED, n_tasks) + n_tasks
    while peek(counters, _DONE) < end:
        n_tries = 0 if _try_a_task(counters, signed(0)) else wait(n_tries)


@Parallel
@jit(internal=True)
def _take_part(_: int, queue: Array, team: Team, step: int, state: Any, number: int) -> None:
    for worker in claim(queue):
        if worker == 0:
            call(step, _refer_to(state), 0, number)
            fetch_add(team.counters, _ENDED, 1)
        n_tries = 0
        while not peek(team.counters, _ENDED):
            n_tries = 0 if _try_a_task(team.counters, worker) else wait(n_tries)


def lead(team: Team, step: Callable[..., Any], state: Any, number: int, is_long: bool) -> None:
    """Call ``step(state, 0, number)`` as the leader of a team.

    Python answers Ctrl-C only between kernels, so a long one runs beside the caller, which waits.
    """
    team.counters[_ENDED], ended = 0, threading.Event()
    job = team.size, team.size, team, address_of(step, state), state, number

    def wait_or_work(thread: int) -> None:
        try:
            _take_part(*job) if thread else ended.wait()
        except BaseException:
            team.counters[_STOPPED] = 1
            raise
        finally:
            ended.set()

    if is_long and threading.current_thread() is threading.main_thread():
        on_threads(wait_or_work, 2)
    else:
        _take_part(*job)
