"""Models are told apart by their plain parameters, and then by what they do."""

from contextlib import nullcontext

import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import RandomizedSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

from daskboot import CheckpointError, bias_variance, compare, load
from tests.checkpoint.helpers import contents
from tests.execution.helpers import in_blocks_of
from tests.helpers import Mean, blobs, draws, friedman, terms

X, y = friedman(60)
SETTINGS = {"columns": 4}


def first_columns(X):
    return X[:, : SETTINGS["columns"]]


class Shaky(Mean):
    """No seed reaches its generator."""

    shift = 0

    def predict(self, X):
        return super().predict(X) + self.shift + np.random.default_rng().normal(size=len(X)) / 100


@pytest.mark.parametrize("path", [nullcontext, lambda: in_blocks_of(30)], ids=["whole", "split"])
@pytest.mark.parametrize(("final", "data"), [(Ridge(), (X, y)), (GaussianNB(), blobs(60))], ids=["ridge", "bayes"])
def test_a_changed_global_is_noticed_even_in_a_finished_run(tmp_path, monkeypatch, path, final, data):
    models = {"same": final, "edited": make_pipeline(FunctionTransformer(first_columns), final)}
    with path():
        compare(models, *data, n_resamples=6, checkpoint=tmp_path)
        before = contents(tmp_path)
        monkeypatch.setitem(SETTINGS, "columns", 3)
        with pytest.raises(CheckpointError, match=r"differs in models.*first_columns"):
            compare(models, *data, n_resamples=6, checkpoint=tmp_path)
    assert contents(tmp_path) == before


def test_only_replicates_that_predicted_something_are_asked(tmp_path, monkeypatch):
    model = make_pipeline(FunctionTransformer(first_columns), Ridge())
    resamples = [*draws(60, 1), *[np.arange(60)] * 7]
    bias_variance(model, X, y, resampling=resamples, checkpoint=tmp_path)
    monkeypatch.setitem(SETTINGS, "columns", 3)
    with pytest.raises(CheckpointError, match="On resample 0"):
        bias_variance(model, X, y, resampling=resamples, checkpoint=tmp_path)


def test_a_model_that_no_seed_fixes_resumes_with_a_warning_until_it_plainly_changes(tmp_path, monkeypatch):
    bias_variance(Shaky(), X, y, n_resamples=8, checkpoint=tmp_path)
    monkeypatch.setattr("daskboot.checkpoint.behaviour.SCATTER_ALLOWED", 50)  # This test must never fail by chance.
    with pytest.warns(UserWarning, match=r"cannot check that Shaky\(\) is still the model"):
        assert bias_variance(Shaky(), X, y, n_resamples=9, checkpoint=tmp_path).n_resamples == 9
    monkeypatch.setattr(Shaky, "shift", 3)
    with pytest.raises(CheckpointError, match="differs in models"):
        bias_variance(Shaky(), X, y, n_resamples=10, checkpoint=tmp_path)


@pytest.mark.filterwarnings("error")
def test_a_search_over_a_distribution_resumes(tmp_path):
    for size in (2, 3):
        search = RandomizedSearchCV(Ridge(), {"alpha": loguniform(1, 9)}, n_iter=2, cv=2)
        assert bias_variance(search, X, y, n_resamples=size, checkpoint=tmp_path).n_resamples == size


def test_a_perfect_fit_resumes_on_the_other_path(tmp_path):
    bias_variance(LinearRegression(), X, X @ np.arange(5), n_resamples=3, checkpoint=tmp_path)
    with in_blocks_of(30):
        assert bias_variance(LinearRegression(), X, X @ np.arange(5), n_resamples=4, checkpoint=tmp_path).error < 1e-9


def test_a_run_resumes_where_memory_has_changed_its_engine(tmp_path, monkeypatch):
    """The engine and the model break a tree's ties differently."""
    monkeypatch.setattr("daskboot.execution.engines.Engines._has_room", lambda self, n_bytes: n_bytes < 100_000)
    engines = []
    for size, path in enumerate([nullcontext(), in_blocks_of(200), nullcontext()], 2):
        with path:
            engines.append(
                bias_variance(DecisionTreeRegressor(), *friedman(400), n_resamples=size, checkpoint=tmp_path).engine
            )
    assert engines == ["tree", "refit", "tree"]


def test_a_run_without_a_seed_keeps_the_one_that_it_picked(tmp_path):
    for size in (4, 8):
        found = bias_variance(Ridge(), X, y, n_resamples=size, checkpoint=tmp_path, random_state=None)
    seed = load(tmp_path).to_dict()["random_state"]
    assert terms(found) == pytest.approx(terms(bias_variance(Ridge(), X, y, n_resamples=8, random_state=seed)))
