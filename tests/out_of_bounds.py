"""Kernels that index past an array, in each place that is called by address.

Run with NUMBA_BOUNDSCHECK=1, this prints the name of each case whose IndexError reached Python.
"""

import signal
import sys
from typing import NamedTuple

import numpy as np
from numba import float64, int64

from fastml.kernels._runtime import Parallel, Routines, claim, jit
from fastml.kernels._runtime.team import Team, address_of, lead, run, team_of

N_WORKERS = 3
READERS = Routines(float64, float64[::1], int64)
call_reader = READERS.call


class State(NamedTuple):
    team: Team
    values: np.ndarray
    step: int
    bad_task: int


@jit()
def read(values, index):
    return values[index]


@jit()
def read_by_address(address, values, index):
    return call_reader(address, values, index)


@Parallel
@jit(internal=True)
def write_each(worker, queue, values):
    for task in claim(queue):
        values[task] = 1


@jit()
def write_one(state, worker, task):
    state.values[state.values.size if task == state.bad_task else task] = 1


@jit()
def run_steps(state, worker, last_index):
    for _ in range(20):
        run(state.team, state.step, state, state.values.size)
    state.values[last_index] = 2


def in_a_team(n_workers=N_WORKERS, bad_task=-1, last_index=0, is_long=False):
    state = State(team_of(n_workers), np.zeros(50_000), 0, bad_task)
    state = state._replace(step=address_of(write_one, state))
    lead(state.team, run_steps, state, last_index, is_long)


CASES = {
    "routine": lambda: read_by_address(READERS.address_of(read), np.zeros(3), 3),
    "worker": lambda: write_each(101, N_WORKERS, np.zeros(100)),
    "first_task": lambda: in_a_team(bad_task=0),
    "last_task": lambda: in_a_team(bad_task=49_999),
    "team_of_one": lambda: in_a_team(n_workers=1, bad_task=7),
    "leader": lambda: in_a_team(last_index=50_000),
    "long_call": lambda: in_a_team(bad_task=30_000, is_long=True),
}


def main():
    if sys.platform != "win32":
        signal.alarm(300)  # a team that hangs fails the test
    in_a_team()  # with no bad index, nothing is raised
    for name, case in CASES.items():
        try:
            case()
        except IndexError:
            print(name)


if __name__ == "__main__":
    main()
