"""A new scikit-learn, or a fault in an engine, may cost speed, but never the answer and never the run."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor

from daskboot import Bootstrap, InputError, bias_variance
from daskboot.engines.linear.engine import Linear
from tests.engines.agreement import chosen, problem_of
from tests.execution.helpers import in_blocks_of
from tests.helpers import friedman, terms

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = friedman(400)
MODELS = {
    "linear": Ridge(),
    "tree": DecisionTreeRegressor(),
    "forest": RandomForestRegressor(5),
    "boosting": HistGradientBoostingRegressor(max_iter=5),
    "neighbors": KNeighborsRegressor(),
    "mlp": MLPRegressor(hidden_layer_sizes=(4,), max_iter=5),
}


def run(model=MODELS["linear"], **options):
    return bias_variance(model, X, y, n_resamples=20, **options)


@pytest.mark.parametrize("n_rows", [400, 3_000])
@pytest.mark.parametrize("engine", MODELS)
def test_a_library_that_has_come_to_predict_otherwise_is_refitted(engine, n_rows, monkeypatch):
    model, problem = MODELS[engine], problem_of(*friedman(n_rows))
    assert chosen([model], problem).name == engine
    predict = type(model).predict
    monkeypatch.setattr(type(model), "predict", lambda self, X: 1.1 * predict(self, X))
    assert chosen([model], problem).name == "refit"


def test_a_tree_that_has_come_to_grow_otherwise_is_refitted(monkeypatch):
    fit = DecisionTreeRegressor.fit
    monkeypatch.setattr(DecisionTreeRegressor, "fit", lambda self, X, y: fit(self.set_params(min_samples_leaf=4), X, y))
    assert chosen([DecisionTreeRegressor()], problem_of(X, y)).name == "refit"


def test_a_named_engine_that_fails_its_trial_is_refused(monkeypatch):
    monkeypatch.setattr(Ridge, "predict", lambda self, X: np.zeros(len(X)))
    with pytest.raises(InputError, match=r"linear engine cannot run this.*differ"):
        run(engine="linear")


def test_a_new_parameter_costs_the_engine_with_a_warning(monkeypatch):
    expected, get_params = run(), Ridge.get_params
    monkeypatch.setattr(Ridge, "get_params", lambda self, deep=True: get_params(self, deep) | {"novelty": 0})
    monkeypatch.setattr(Ridge, "__sklearn_clone__", lambda self: Ridge())
    monkeypatch.setattr(Ridge, "_validate_params", lambda self: None)
    with pytest.warns(UserWarning, match="parameter 'novelty' of Ridge"):
        found = run()
    assert (found.engine, found.n_refitted) == ("refit", 20)
    assert terms(found) == pytest.approx(terms(expected))


def test_an_engine_that_cannot_be_set_up_costs_only_speed(monkeypatch):
    expected = run()
    monkeypatch.setattr(Linear, "__init__", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        found = run()
    assert found.engine == "refit"
    assert terms(found) == pytest.approx(terms(expected))


def test_the_replicates_on_which_an_engine_fails_are_refitted_and_counted(monkeypatch):
    expected, predict = run(), Linear.fit_predict

    def failing(self, batch, recoding=None):
        if {7, 13} & set(batch.replicates.tolist()):
            raise IndexError("a fault")
        return predict(self, batch, recoding)

    monkeypatch.setattr(Linear, "fit_predict", failing)
    with pytest.warns(UserWarning, match="fast engine failed"):
        found = run()
    assert (found.engine, found.n_refitted, expected.n_refitted) == ("linear", 2, 0)
    assert terms(found) == pytest.approx(terms(expected))


@pytest.mark.parametrize("engine", ["tree", "forest", "boosting", "mlp"])
def test_data_larger_than_memory_keeps_the_engine_and_its_figures(engine):
    whole = run(MODELS[engine], resampling=Bootstrap(0.4))
    with in_blocks_of(150):
        split = run(MODELS[engine], resampling=Bootstrap(0.4))
    assert (split.engine, split.n_refitted, "larger than memory" in split.engine_reason) == (engine, 0, True)
    assert terms(split) == pytest.approx(terms(whole))


def test_on_data_larger_than_memory_an_engine_that_only_shares_work_is_left_out_unless_it_is_named():
    with in_blocks_of(150):
        free, named = (bias_variance(RidgeCV(), X, y, n_resamples=2, engine=engine) for engine in ("auto", "linear"))
        assert (free.engine, named.engine, named.n_refitted) == ("refit", "linear", 0)
        assert terms(named) == pytest.approx(terms(free))
        with pytest.raises(InputError, match="belongs to the tree engine"):
            run(MODELS["tree"], engine="linear")
