"""The seed fixes models that draw from the global generators, and the caller's own draws are not disturbed."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest, mutual_info_regression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR

from daskboot import bias_variance
from daskboot.cluster.local.cluster import local_cluster
from daskboot.execution.backend import Launch
from daskboot.models.generators import GeneratorUse, with_global_seed
from tests.helpers import Mean, friedman, terms

X, y = friedman(40)


class Jitter(Mean):
    def fit(self, X, y):
        time.sleep(0.002)  # so that threads overlap
        return super().fit(X, y + np.random.normal() + random.random())

    def predict(self, X):
        return super().predict(X) + np.random.normal()


@pytest.mark.parametrize(
    "model",
    [
        Jitter(),
        lambda: Jitter(),
        GridSearchCV(SVR(), {"C": [1]}, cv=KFold(2, shuffle=True)),
        make_pipeline(SelectKBest(mutual_info_regression, k=2), SVR()),
    ],
)
def test_the_answer_is_the_same_whatever_the_global_state_and_that_state_is_kept(model):
    answers = set()
    for seed in (1, 2):
        np.random.seed(seed)
        random.seed(seed)
        answers.add(terms(bias_variance(model, X, y, n_resamples=3)))
        assert np.random.random() == np.random.RandomState(seed).random()
        assert random.random() == random.Random(seed).random()
    assert len(answers) == 1


@pytest.fixture
def as_worker(monkeypatch):
    monkeypatch.setattr("daskboot.models.confine._is_worker", True)


def test_threads_that_draw_get_what_each_would_get_alone(as_worker):
    def draw():
        first = np.random.random()
        time.sleep(0.001)
        return first, np.random.random(), random.random()

    generator_use = GeneratorUse()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda seed: with_global_seed(draw, seed, generator_use), range(20)))
    assert found == [(*np.random.RandomState(seed).random(2), random.Random(seed).random()) for seed in range(20)]


@pytest.mark.parametrize("drawer", ["first", "second"])
def test_a_draw_during_an_overlap_has_both_calls_done_again_alone(drawer, as_worker):
    inside = {name: threading.Event() for name in ("first", "second")}
    drawn, calls = threading.Event(), []

    def call(name):
        calls.append(name)
        inside[name].set()
        assert inside["second"].wait(20)
        value = np.random.random() if name == drawer else drawn.wait(20)
        drawn.set()
        return value

    habits = {name: GeneratorUse() for name in inside}
    with ThreadPoolExecutor(2) as pool:
        futures = {}
        for name, event in inside.items():
            futures[name] = pool.submit(with_global_seed, partial(call, name), 7, habits[name])
            event.wait(20)
    assert futures[drawer].result() == np.random.RandomState(7).random()
    assert sorted(calls) == ["first", "first", "second", "second"]
    assert [name for name, generator_use in habits.items() if generator_use.draws] == [drawer]


def test_threads_that_do_not_draw_run_side_by_side(as_worker):
    barrier = threading.Barrier(3, timeout=20)
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(lambda seed: with_global_seed(barrier.wait, seed), range(3))) == [0, 1, 2]


def test_a_caller_that_has_another_thread_is_never_seeded():
    random.seed(5)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(with_global_seed, random.random, 1).result() == random.Random(5).random()


class NumpyJitter(Mean):
    def fit(self, X, y):
        time.sleep(0.002)
        return super().fit(X, y + np.random.normal())


@pytest.mark.system
def test_workers_with_several_threads_give_the_local_answer(client):
    local, remote = (bias_variance(NumpyJitter(), X, y, n_resamples=40, client=where) for where in (None, client))
    assert terms(remote) == pytest.approx(terms(local), rel=1e-12)


@pytest.mark.system
def test_a_cluster_that_daskboot_starts_leaves_pythons_generator_to_the_model():
    local = bias_variance(Jitter(), X, y, n_resamples=300)
    remote = bias_variance(Jitter(), X, y, n_resamples=300, client=Launch(partial(local_cluster, 2)))
    assert terms(remote) == pytest.approx(terms(local), rel=1e-12)
