"""Objects that keep what they learn, and functions that build a fresh one."""

import json
import threading

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from daskboot import InputError, bias_variance, compare, learning_curve, sweep
from daskboot.cli.main import main
from daskboot.data.open import open_source
from daskboot.models.built import Built, as_estimator, constant_model
from daskboot.models.identity import same
from tests.helpers import blobs, draws, friedman, terms
from tests.preparation.helpers import build_model

X, y = friedman(40)
SAME = {"resampling": draws(40, 4)}


class Network:
    """As with Keras: no get_params, and fit goes on from the weights that it has."""

    def __init__(self, rate=0.5):
        self.rate, self.weights = rate, np.zeros(5)

    def fit(self, X, y):
        self.weights = self.weights + self.rate * np.linalg.lstsq(X, y - self.predict(X))[0]

    def predict(self, X):
        return X @ self.weights


def trained():
    network = Network(rate=1)
    network.fit(X, y)
    return network


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: make_pipeline(StandardScaler(), model)])
def test_a_trained_object_is_refused_in_favour_of_a_function(wrap):
    with pytest.raises(InputError, match=r"Network already predicts these rows.*Give a function"):
        bias_variance(wrap(trained()), X, y)


def test_a_function_that_hands_out_one_trained_object_is_refused_too():
    network = trained()
    with pytest.raises(InputError, match="already predicts"):
        bias_variance(lambda: network, X, y)


def test_a_fitted_estimator_and_a_fixed_rule_are_taken():
    class Rule:
        def fit(self, X, y):
            pass

        def predict(self, X):
            return 9 + 10 * X[:, 3]

    assert bias_variance(Rule(), X, y, **SAME).variance == pytest.approx(0)
    assert terms(bias_variance(Ridge().fit(X, y), X, y, **SAME)) == terms(bias_variance(Ridge(), X, y, **SAME))


def test_a_function_is_called_for_each_fit_and_its_model_is_never_copied(one_core):
    fitted = []

    class Locked(Network):
        def fit(self, X, y):
            fitted.append(self)
            super().fit(X, y)

    def build():
        network = Locked()
        network.lock = threading.Lock()
        return network

    result = bias_variance(build, X, y, **SAME)
    assert len(set(map(id, fitted))) == 4
    assert terms(result) == terms(bias_variance(Network(), X, y, **SAME))
    assert "build()" in str(result)


def test_every_verb_takes_a_function():
    def build(alpha=1):
        return make_pipeline(StandardScaler(), Ridge(alpha))

    expected = pytest.approx(terms(bias_variance(build(9), X, y, n_resamples=3)))
    assert terms(compare({"a": lambda: build(9)}, X, y, n_resamples=3)["a"]) == expected
    assert terms(learning_curve(lambda: build(9), X, y, train_sizes=[1.0], n_resamples=3)[1.0]) == expected
    for function in (build, lambda: build()):  # The first takes the parameter itself.
        assert terms(sweep(function, X, y, param_name="alpha", param_range=[9], n_resamples=3)[9]) == expected


def test_a_function_that_always_builds_one_known_model_gives_way_to_that_model():
    def build(alpha=3):
        return make_pipeline(StandardScaler(), Ridge(alpha))

    source = open_source(X, y)
    assert same(build_model(build, source)[0], build())
    assert isinstance(build_model(build, source, engine="refit")[0], Built)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Ridge(np.random.randint(1, 3)),
        lambda rng=np.random.default_rng(0): Ridge(int(rng.integers(1, 3))),  # noqa: B008
        lambda: Ridge().fit(X, y),
        lambda: make_pipeline(FunctionTransformer(lambda X: X), Ridge()),
        lambda: Network(),
    ],
)
def test_a_function_whose_models_may_differ_from_copies_is_kept(build):
    assert constant_model(as_estimator(build)) is None


def test_a_function_may_build_a_classifier():
    built, plain = (
        bias_variance(model, *blobs(), loss="brier", n_resamples=3, engine="refit")
        for model in (lambda: LogisticRegression(), LogisticRegression())
    )
    assert terms(built) == terms(plain)


def test_a_built_model_can_stand_inside_another():
    built, plain = (BaggingRegressor(model, n_estimators=2) for model in (as_estimator(lambda: Ridge()), Ridge()))
    assert bias_variance(built, X, y, **SAME).error == pytest.approx(bias_variance(plain, X, y, **SAME).error, rel=0.3)


@pytest.mark.parametrize(("function", "message"), [(lambda: 3, "returned a int"), (lambda X: X, "with no arguments")])
def test_a_function_that_builds_no_model_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        bias_variance(function, X, y)


def test_the_command_line_calls_a_function_for_each_fit(tmp_path):
    (tmp_path / "own.py").write_text(
        "import numpy as np\n"
        "from sklearn.dummy import DummyRegressor\n"
        "def build(): return DummyRegressor(strategy='constant', constant=np.random.normal())"
    )
    pd.DataFrame({"x": X[:, 0], "y": y}).to_parquet(tmp_path / "t.parquet")
    arguments = ["run", f"{tmp_path}/t.parquet", "-t", "y", "-m", f"{tmp_path}/own.py:build", "-n", "20", "--json"]
    first, again = (json.loads(CliRunner().invoke(main, arguments).stdout) for _ in range(2))
    assert first["variance"] == again["variance"] > 0.2
