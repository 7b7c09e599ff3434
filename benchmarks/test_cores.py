"""How much of the work many cores can share."""

import threading
import time
from functools import partial

import pytest

import fastml
from benchmarks.measuring import ratio_to, seconds
from benchmarks.test_boosting import gradient_booster
from benchmarks.workloads import classification, labelled
from fastml._analysis import engine
from fastml.kernels._boosting.learner import setup
from fastml.kernels._runtime import Parallel, thread_count, threads


def fitting(data, model, **params):
    def make(size, n_jobs):
        X, y, _, _ = data(size)
        return partial(model().set_params(n_jobs=n_jobs, **params).fit, X, y)

    return make


def searching(n_queries):
    def make(size, n_jobs):
        X, _, queries, _ = labelled("glosses", size)
        index = fastml.kernels.Index(X, n_jobs=n_jobs).prepare()
        return partial(index.kneighbors, queries[:n_queries], 10)

    return make


def first(work):
    def make(size, n_jobs):
        X, _, queries, _ = labelled("glosses", size)
        return lambda: work(fastml.kernels.Index(X, n_jobs=n_jobs), queries)

    return make


def synthetic(n_rows):
    return lambda size: classification(size(n_rows))


ADABOOST = partial(fastml.AdaBoostClassifier, n_estimators=100, calibrate=False)
GRADIENT_BOOSTING = partial(gradient_booster, "fastml", "Classifier", 100)
STUDY = partial(fastml.BiasVariance, fastml.KNeighborsClassifier())
# The work, the most that may be serial, and the least gain from 2 and from 16 threads.
WORK = {
    "glosses, 2,000 warm queries": (searching(2000), None, {2: 1.8, 16: 11}),
    "glosses, 100 warm queries": (searching(100), None, {16: 5}),
    "glosses, a first search": (first(lambda index, Q: index.kneighbors(Q, 10)), 0.05, {}),
    "glosses, prepare()": (first(lambda index, _: index.prepare()), 0.1, {16: 6}),
    "bias-variance of kNN on letter": (fitting(partial(labelled, "letter"), STUDY), 0.1, {16: 7}),
    "AdaBoost, 100k rows, depth 1": (fitting(synthetic(10**5), ADABOOST), None, {2: 1.7, 16: 6}),
    "AdaBoost, 100k rows, depth 6": (
        fitting(synthetic(10**5), ADABOOST, max_depth=6),
        None,
        {2: 1.7, 16: 6},
    ),
    "AdaBoost, 1M rows, depth 6": (fitting(synthetic(10**6), ADABOOST, max_depth=6), None, {16: 8}),
    "gradient boosting, 100k rows": (
        fitting(synthetic(10**5), GRADIENT_BOOSTING),
        None,
        {2: 1.7, 16: 6},
    ),
    "gradient boosting, 1M rows": (fitting(synthetic(10**6), GRADIENT_BOOSTING), None, {16: 8}),
}


@pytest.mark.parametrize("name", [name for name in WORK if WORK[name][1]])
def test_serial_share(name, benchmark, limit, size, monkeypatch):
    """Time, on one thread, what lies outside the calls that share out several tasks."""
    make, at_most, _ = WORK[name]
    work, shared, depth = make(size, 1), [], []

    def timed(function, is_shared=lambda *_: True):
        def call(*arguments):
            depth.append(began := time.perf_counter())
            try:
                return function(*arguments)
            finally:
                depth.pop()
                if not depth and is_shared(*arguments):
                    shared.append(time.perf_counter() - began)

        return call

    work()
    monkeypatch.setattr(Parallel, "__call__", timed(Parallel.__call__, lambda _, n, *__: n > 1))
    monkeypatch.setattr(threads, "on_threads", timed(threads.on_threads))
    monkeypatch.setattr(engine, "_predict_batch", timed(engine._predict_batch))
    total = benchmark.pedantic(seconds, [work])
    limit(f"serial share: {name}", 1 - sum(shared) / total, at_most)


def share_in_steps(counters, work):
    """Do a team's work, and give the share of its time in which a step had tasks to share."""
    has_ended = threading.Event()
    samples = []

    def sample():
        while not has_ended.wait(1e-4):
            samples.append(counters["n_done"][0] < counters["n_posted"][0])

    sampler = threading.Thread(target=sample)
    sampler.start()
    work()
    has_ended.set()
    sampler.join()
    return sum(samples) / max(len(samples), 1)


@pytest.mark.parametrize("name", ["gradient boosting, 100k rows", "AdaBoost, 100k rows, depth 6"])
def test_serial_share_of_boosting(name, benchmark, limit, size, monkeypatch):
    """Plan a fit for two threads, but run it on one, and time the parts that two would share."""
    make, _, _ = WORK[name]
    work = make(size, 2)
    work()
    shared = []
    call_kernel = Parallel.__call__
    lead = setup.lead

    def timed_lead(team, *arguments):
        began = time.perf_counter()
        share = share_in_steps(team.counters, partial(lead, team, *arguments))
        shared.append(share * (time.perf_counter() - began))

    def on_one_thread(kernel, n_tasks, n_workers, *arguments):
        call_kernel(kernel, n_tasks, 1, *arguments)

    monkeypatch.setattr(Parallel, "__call__", on_one_thread)
    monkeypatch.setattr(setup, "lead", timed_lead)
    monkeypatch.setattr(
        threads, "on_threads", lambda work, _: shared.append(seconds(partial(work, 0)))
    )
    total = benchmark.pedantic(seconds, [work])
    limit(f"serial share: {name}", 1 - sum(shared) / total, 0.05)


@pytest.mark.parametrize("n_threads", [2, 4, 8, 16])
@pytest.mark.parametrize("name", WORK)
def test_threads(name, n_threads, benchmark, limit, size):
    if n_threads > thread_count(None):
        pytest.skip(f"needs {n_threads} cores")
    make, _, targets = WORK[name]
    ratio = ratio_to(make(size, 1), make(size, n_threads), benchmark, 3)
    limit(
        f"{n_threads} threads over one: {name}", ratio and 1 / ratio, None, targets.get(n_threads)
    )
