import subprocess
import sys

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from daskboot import bias_variance, sweep
from daskboot.data.open import open_source
from daskboot.errors import InputError
from daskboot.preparation.short_names import SHORT_NAMES
from tests.preparation.helpers import build_model

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", SHORT_NAMES)
def test_each_short_name_learns_labels_and_quantities_on_any_scale(name):
    features = X * [1e-4, 1e4]
    for y in [np.where(X.a > 0, "yes", "no"), *([] if name == "logistic" else [3e5 + 1e5 * X.a])]:
        model, _ = build_model(name, open_source(features, y))
        assert is_classifier(model) == (y.dtype.kind == "U")
        assert model.fit(features[:150], y[:150]).score(features[150:], y[150:]) > 0.8


@pytest.mark.parametrize(
    ("y", "task", "classifies", "noted"),
    [
        (X.a > 0, None, True, True),
        (np.arange(200) % 3, None, True, True),
        (np.arange(200) % 3, "regression", False, False),
        (np.arange(200) % 3 / 2, None, False, False),
        (np.arange(200) % 30, None, False, True),
        (np.arange(200) % 30, "classification", True, False),
    ],
)
def test_the_target_tells_the_task_and_a_doubt_is_noted(y, task, classifies, noted):
    model, notes = build_model("tree", open_source(X, y), task)
    assert is_classifier(model) is classifies
    assert any("--task" in note for note in notes) is noted


@pytest.mark.parametrize("text", ["tree", "Ridge(alpha=3)", "HistGradientBoostingRegressor"])
def test_nothing_is_added_where_the_columns_need_nothing(text):
    assert not hasattr(build_model(text, open_source(X, X.a))[0], "steps")


@pytest.mark.parametrize("text", ["make_pipeline(PCA(), SVR())", "BaggingRegressor(make_pipeline(PCA(), SVR()))"])
def test_the_users_own_pipeline_is_left_alone(text):
    model, notes = build_model(text, open_source(X.assign(city="Oslo"), X.a))
    assert "Encoder" not in repr(model)
    assert notes == []


@pytest.mark.parametrize(
    ("text", "y", "task", "message"),
    [
        ("tre", X.a, None, "Did you mean 'tree'"),
        ("logistic", X.a, None, "is a classifier"),
        ("tree", ["u", "v"] * 100, "regression", "is text"),
        ("Ridge()", X.a, "classification", "not a model for classification"),
        ("StandardScaler()", X.a, None, "no model"),
        ("Pipeline([])", X.a, None, "no model"),
        ("Pipeline(3)", X.a, None, "no model"),
        ("3", X.a, None, "no model"),
        ("absent.py:model", X.a, None, "no file absent.py"),
    ],
)
def test_a_bad_model_is_refused_with_its_cause(text, y, task, message):
    with pytest.raises(InputError, match=message):
        build_model(text, open_source(X, y), task)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie:1.3", "brier", "log_loss"])
@pytest.mark.parametrize("name", ["tree", "linear", "ridge", "knn", "boosting", "mlp"])
def test_a_short_name_never_predicts_what_its_loss_cannot_score(name, loss):
    counts = np.random.default_rng(0).poisson(np.exp(2 * X.a - 1))
    y = {"gamma": counts + 0.01, "brier": counts > 0, "log_loss": counts > 0}.get(loss, counts)
    model, _ = build_model(name, open_source(X, y), loss=loss)
    model.set_params(**{key: 10 for key in model.get_params() if key.endswith("max_iter")}).fit(X, y)
    predictions = model.predict_proba(X) if y.dtype == bool else model.predict(X)
    assert predictions.min() > 0 or loss == "brier"


def test_a_short_name_is_swept_by_its_own_parameter_behind_any_wrapper():
    result = sweep("knn", X, X.a > 0, param_name="n_neighbors", param_range=[1, 9], loss="log_loss", n_resamples=3)
    assert result[9].error != result[1].error


def test_a_short_name_in_python_is_the_estimator_that_it_stands_for():
    by_hand = make_pipeline(StandardScaler(), Ridge())
    assert (
        bias_variance("ridge", X, X.a**2, n_resamples=5).error == bias_variance(by_hand, X, X.a**2, n_resamples=5).error
    )


OWN = """
from dataclasses import dataclass
from beside_the_model import answer

@dataclass
class Constant:
    value: float = 0
    def fit(self, X, y): return self
    def predict(self, X): return answer() + self.value

def make(): return Constant(1)
model = Constant(2)
if __name__ == "__main__": raise SystemExit("run as a script")
"""


def test_a_model_from_a_file_works_in_a_process_that_lacks_the_file(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    (tmp_path / "beside_the_model.py").write_text("def answer(): return 40")
    names = ("Constant", "make", "model")
    models = [build_model(f"{tmp_path}/own.py:{name}", open_source(X, X.a))[0] for name in names]
    code = "import pickle, sys; print([model.fit(0, 0).predict(0) for model in pickle.load(sys.stdin.buffer)])"
    done = subprocess.run([sys.executable, "-c", code], input=cloudpickle.dumps(models), capture_output=True)
    assert done.stdout.strip() == b"[40, 41, 42]", done.stderr


@pytest.mark.parametrize(
    ("code", "message"),
    [("modle = 1", "Did you mean 'modle'"), ("1 / 0", "ZeroDivisionError"), ("model = 1", "no model")],
)
def test_a_fault_in_the_file_is_reported(tmp_path, code, message):
    (tmp_path / "own.py").write_text(code)
    with pytest.raises(InputError, match=message):
        build_model(f"{tmp_path}/own.py:model", open_source(X, X.a))
