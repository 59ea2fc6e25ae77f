"""Made-up problems whose truth is known, for `diagnose`. The truth comes from plain loops over scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, xlogy
from sklearn import ensemble, linear_model, neural_network
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.designs import NOISES
from daskboot.preparation.expression import parse_model

GROUP_ROWS = 5
TEST_ROWS = 10_000
N_TRAINING_SETS = 40


def nothing(X):
    return np.zeros(len(X))


def line(X):
    return X[:, 0] - 0.7 * X[:, 1] + 0.4 * X[:, 2]


def bend(X):
    return X[:, 0] + 0.8 * X[:, 1] ** 2 + np.abs(X[:, 2])


def saddle(X):
    return 1.5 * np.tanh(X[:, 0] * X[:, 1]) + X[:, 2] + (X[:, 3] > 0.5)


@dataclass(frozen=True)
class Scenario:
    name: str
    model: object
    signal: Callable
    n_rows: int
    spread: float = 1.0  # of the noise, under squared error
    loss: str = "squared_error"
    verdict: str | None = None  # where the truth leaves no doubt
    offset: float = 0.0  # of the log-odds or the log rate
    extra: str = ""  # "groups" or "weights"
    noise: str = "normal"
    n_features: int = 6

    def features(self, rng, n_rows):
        X = rng.normal(size=(n_rows, self.n_features))
        if self.extra == "groups":  # A group's rows are alike, so that a model can learn the group.
            X = 0.3 * X + np.sqrt(0.91) * rng.normal(size=X.shape)[np.arange(n_rows) // GROUP_ROWS]
        return X

    def mean(self, X):
        score = self.signal(X) + self.offset
        return {"squared_error": score, "poisson": np.exp(score / 2)}.get(self.loss, expit(score))

    def target(self, rng, mean):
        if self.loss == "poisson":
            return rng.poisson(mean).astype(float)
        if self.loss != "squared_error":
            return (rng.random(len(mean)) < mean).astype(int)
        noise = NOISES[self.noise](rng.normal(size=len(mean)))
        if self.extra == "groups":
            noise = (noise + rng.normal(size=len(mean))[np.arange(len(mean)) // GROUP_ROWS]) / np.sqrt(2)
        return mean + self.spread * noise

    def draw(self, rng, n_rows):
        """Features, target and further keywords."""
        X = self.features(rng, n_rows)
        options = {
            "groups": {"groups": np.arange(n_rows) // GROUP_ROWS},
            "weights": {"sample_weight": rng.uniform(0.2, 2, n_rows)},
        }
        return X, self.target(rng, self.mean(X)), options.get(self.extra, {})


RIDGE, LOGISTIC, TREE = linear_model.Ridge(), linear_model.LogisticRegression(), DecisionTreeRegressor()
SCENARIOS = [
    Scenario("no signal, ridge", RIDGE, nothing, 400, verdict="no_signal"),
    Scenario("no signal, tree", TREE, nothing, 600, verdict="no_signal", noise="t, 6 degrees"),
    Scenario("correct line, heavy noise", RIDGE, line, 800, 2.2, verdict="little_to_gain"),
    Scenario("line through a curve", RIDGE, bend, 400, verdict="bias"),
    Scenario("unpruned tree", TREE, saddle, 500, verdict="variance"),
    Scenario("rare class, logistic", LOGISTIC, line, 3_000, loss="brier", offset=-3.6, verdict="little_to_gain"),
    Scenario("rare class, tree", DecisionTreeClassifier(), line, 1_500, loss="brier", offset=-3.6, verdict="variance"),
    Scenario("1-NN", KNeighborsRegressor(1), line, 400, 0.7),
    Scenario("9-NN, two classes", KNeighborsClassifier(9), saddle, 500, loss="brier"),
    Scenario("forest, little noise", ensemble.RandomForestRegressor(10), bend, 400, 0.3),
    Scenario("boosting, weights", ensemble.HistGradientBoostingRegressor(max_iter=20), saddle, 500, extra="weights"),
    Scenario("tree, groups", DecisionTreeRegressor(min_samples_leaf=3), bend, 600, extra="groups"),
    Scenario("counts, Poisson regression", linear_model.PoissonRegressor(alpha=0.01), saddle, 400, loss="poisson"),
    Scenario("log loss, logistic", LOGISTIC, bend, 500, loss="log_loss", offset=-1.6),
    Scenario("3,000 rows, shallow tree", DecisionTreeRegressor(max_depth=3), saddle, 3_000),
]

HEAVY_TAILS = [
    Scenario(f"{name}, {n_rows:,} rows, {noise}", model, line, n_rows, noise=noise)
    for noise in ("t, 3 degrees", "lognormal")
    for name, model, n_rows in (("ridge", RIDGE, 200), ("ridge", RIDGE, 2_000), ("tree", TREE, 400))
]
LEAST_SQUARES = linear_model.LinearRegression()
FEW_ROWS = [
    *(
        Scenario(f"least squares, {p} features", LEAST_SQUARES, line, 200, n_features=p)
        for p in (20, 60, 100, 120, 150, 300)
    ),
    Scenario("ridge, 100 features", RIDGE, line, 200, n_features=100),
    Scenario("strong ridge, 150 features", linear_model.Ridge(50), line, 200, n_features=150),
    Scenario("lasso, 150 features", linear_model.Lasso(0.05), line, 200, n_features=150),
    Scenario("logistic, 40 features", LOGISTIC, line, 200, loss="brier", n_features=40),
    Scenario("tree, 100 features", TREE, line, 200, n_features=100),
    Scenario(
        "Poisson, 30 features", linear_model.PoissonRegressor(alpha=0.001), line, 200, loss="poisson", n_features=30
    ),
]
# No constant was set on these.
OTHER_HARD = [
    Scenario("9-NN, 500 rows, t, 3 degrees", KNeighborsRegressor(9), saddle, 500, noise="t, 3 degrees"),
    Scenario("ridge, groups, lognormal", RIDGE, line, 500, extra="groups", noise="lognormal"),
    Scenario("ridge, 100 rows, exponential", RIDGE, bend, 100, noise="exponential"),
    Scenario("least squares, 80 rows, 30 features", LEAST_SQUARES, bend, 80, n_features=30),
    Scenario("ridge, 400 rows, 280 features", RIDGE, line, 400, 2.0, n_features=280),
]


class Truth:
    """Each loss of a prediction is its divergence from the true mean, plus the noise."""

    def __init__(self, scenario, n_training_sets=N_TRAINING_SETS):
        self.scenario = scenario
        rng = np.random.default_rng(0)
        self.X = rng.normal(size=(TEST_ROWS, scenario.n_features))
        self.mean = scenario.mean(self.X)
        many = np.tile(self.mean, 20)
        is_known = scenario.loss == "squared_error"  # and no sample of heavy tails would give it well
        self.noise = scenario.spread**2 if is_known else self.divergence(scenario.target(rng, many), many)
        self.baseline_error = self.error_of(np.full(TEST_ROWS, self.mean.mean()))
        self.predictions = self.fresh(scenario.model, scenario.n_rows, n_training_sets)
        self.error = self.error_of(self.predictions)
        link, inverse = _LINKS.get(scenario.loss, (np.asarray, np.asarray))
        centre = inverse(link(self.predictions).mean(axis=0))
        self.variance = self.divergence(centre, self.predictions) * n_training_sets / (n_training_sets - 1)
        self._others = {}

    def divergence(self, truth, predicted):
        if self.scenario.loss == "poisson":
            return 2 * np.mean(xlogy(truth, truth / predicted) - truth + predicted)
        if self.scenario.loss == "log_loss":
            return np.mean(xlogy(truth, truth / predicted) + xlogy(1 - truth, (1 - truth) / (1 - predicted)))
        return np.mean((truth - predicted) ** 2)

    def error_of(self, predictions):
        return self.noise + self.divergence(self.mean, predictions)

    def fresh(self, model, n_rows, n_sets):
        sets = (self.scenario.draw(np.random.default_rng([0, seed]), n_rows) for seed in range(n_sets))
        return np.array([self.predict(model, X, y, options.get("sample_weight")) for X, y, options in sets])

    def predict(self, model, X, y, weights):
        keyword = f"{model.steps[-1][0]}__sample_weight" if hasattr(model, "steps") else "sample_weight"
        fitted = clone(model).fit(X, y, **({} if weights is None else {keyword: weights}))
        return fitted.predict_proba(self.X)[:, 1] if hasattr(fitted, "predict_proba") else fitted.predict(self.X)

    def gain(self, remedy, detail):
        """Against the model on the same training sets, so that their luck cancels."""
        if remedy == "other_model":
            if detail not in self._others:
                other = self.fresh(_spelled_out(detail, self.scenario.loss), self.scenario.n_rows, 12)
                self._others[detail] = self.error_of(self.predictions[:12]) - self.error_of(other.clip(*self.range))
            return self._others[detail]
        if remedy.startswith("rows_"):
            return self.gains_from_rows[remedy]
        return self.gains[remedy]

    @property
    def range(self):
        return (1e-15, 1 - 1e-15) if self.scenario.loss == "log_loss" else (-np.inf, np.inf)

    @cached_property
    def gains(self):
        return {
            "bagging": np.mean([self.error_of(self.predictions[seed]) - self._bagged(seed) for seed in range(8)]),
            "recalibration": self.error - self._recalibrated(),
        }

    @cached_property
    def gains_from_rows(self):
        model, n_rows, n_sets = self.scenario.model, self.scenario.n_rows, len(self.predictions)
        return {f"rows_{k}x": self.error - self.error_of(self.fresh(model, k * n_rows, n_sets)) for k in (2, 4)}

    def _bagged(self, seed, n_bags=16):
        """The error of infinitely many bags, from that of a few."""
        rng = np.random.default_rng([0, seed])
        X, y, options = self.scenario.draw(rng, self.scenario.n_rows)
        size = GROUP_ROWS if "groups" in options else 1
        weights = options.get("sample_weight")
        predictions = []
        for _ in range(n_bags):
            rows = (size * rng.integers(len(y) // size, size=(len(y) // size, 1)) + np.arange(size)).ravel()
            predictions.append(
                self.predict(self.scenario.model, X[rows], y[rows], weights if weights is None else weights[rows])
            )
        link, inverse = _LINKS.get(self.scenario.loss, (np.asarray, np.asarray))
        centre = inverse(link(predictions).mean(axis=0))
        return self.error_of(centre) - self.divergence(centre, np.array(predictions)) / (n_bags - 1)

    def _recalibrated(self):
        """After a line that is learnt from as many new rows as there are to train on."""
        errors = []
        rng, n_rows, loss = np.random.default_rng(2), self.scenario.n_rows, self.scenario.loss
        for predicted in self.predictions:
            rows = rng.permutation(TEST_ROWS)[:n_rows]
            y = self.scenario.target(rng, self.mean[rows])
            if loss == "squared_error":
                scores, line = predicted, linear_model.LinearRegression(positive=True)
            elif loss == "poisson":
                scores, line = np.log(predicted), linear_model.PoissonRegressor(alpha=0)
            else:
                scores, line = logit(predicted.clip(1e-3, 1 - 1e-3)), linear_model.LogisticRegression(C=np.inf)
            line.fit(scores[rows, None], y)
            mapped = line.predict_proba(scores[:, None])[:, 1] if y.dtype.kind == "i" else line.predict(scores[:, None])
            errors.append(self.error_of(mapped))
        return np.mean(errors)


_LINKS = {"poisson": (np.log, np.exp), "log_loss": (logit, expit)}


def _spelled_out(text, loss):
    """The panel's model as plain scikit-learn."""
    network = {"hidden_layer_sizes": (32,), "learning_rate_init": 0.01, "max_iter": 500}
    short = {
        "ridge": linear_model.Ridge(),
        "linear": linear_model.PoissonRegressor(alpha=1e-4),
        "logistic": linear_model.LogisticRegression(),
        "mlp": neural_network.MLPRegressor(**network)
        if loss == "squared_error"
        else neural_network.MLPClassifier(**network),
    }
    return make_pipeline(StandardScaler(), short[text]) if text in short else parse_model(text)
