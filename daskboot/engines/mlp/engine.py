"""Small neural networks: scikit-learn's own training, draw for draw, without the Python between the steps."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from daskboot.engines.base import Fit, OneByOne, Rule, any_value, is_seed, require
from daskboot.engines.mlp import network
from daskboot.engines.mlp.network import Examples, Network, Schedule, Validation
from daskboot.engines.numerics.arrays import row_weights, targets_of
from daskboot.engines.numerics.scores import answers_from_probabilities
from daskboot.engines.numerics.simd import aligned_zeros
from daskboot.engines.numerics.twister import state_of
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.models.stopping import set_aside
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

ACTIVATIONS = {"identity": network.IDENTITY, "relu": network.RELU, "logistic": network.LOGISTIC, "tanh": network.TANH}
RULES: dict[str, Rule] = {
    "solver": ("adam",),
    "loss": ("squared_error",),
    "activation": tuple(ACTIVATIONS),
    "random_state": is_seed,
    "verbose": (False,),
    **any_value(*Schedule._fields, "hidden_layer_sizes", "alpha", "early_stopping", "validation_fraction"),
    # These have no effect on one fit with Adam.
    **any_value("learning_rate", "power_t", "momentum", "nesterovs_momentum", "max_fun", "warm_start"),
}
AUTO_BATCH = 200  # what scikit-learn takes for batch_size="auto"
MAX_WEIGHTS = 100_000  # beyond which the time is all in products that BLAS does as well


@dataclass(frozen=True)
class NetworkFit(Fit):
    net: Network  # without its space for a minibatch
    classes: np.ndarray  # the positions of those that were drawn; empty for regression

    def predict(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        net = _with_room(self.net, AUTO_BATCH)
        answers = np.empty((1, len(at), net.tops[-1] - net.tops[-2] - 1))
        network.answer(net, rows.finite_matrix, at.astype(np.uint32, copy=False), answers[0])
        if len(self.classes) == 2:
            answers = np.concatenate([1 - answers, answers], axis=2)
        return answers_from_probabilities(answers, self.classes, rows) if len(self.classes) else answers


class MLP(OneByOne):
    reason = "The whole of training is one compiled loop, with scikit-learn's own random draws."
    takes_recodings = True
    takes_axes = True

    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        (self.model,) = models
        require(self.model, RULES)
        self.matrix = problem.matrix if recoded else problem.finite_matrix
        self.hidden = [int(size) for size in np.ravel(self.model.hidden_layer_sizes)]
        outputs = problem.width if problem.classes is None else len(problem.classes)
        if sum(a * b for a, b in pairwise([self.matrix.shape[1], *self.hidden, outputs])) > MAX_WEIGHTS:
            raise Unsupported(f"A network of over {MAX_WEIGHTS:,} weights gains nothing from being compiled.")
        self.weights = row_weights(problem)

    def fit_one(self, one: Batch) -> Fit | None:
        y = self.problem.y
        drawn = one.drawn(0)
        classes = np.arange(0) if self.problem.classes is None else np.unique(y[drawn])
        if len(classes) == 1:
            return None
        if len(classes):
            targets = (y[:, None] == (classes[1:] if len(classes) == 2 else classes)).astype(float)
            output = network.LOGISTIC if len(classes) == 2 else network.SOFTMAX
        else:
            targets = np.array(targets_of(self.problem), order="C")
            output = network.IDENTITY
        try:
            net = self._fit(self.matrix, targets, output, drawn, int(one.seeds[0]))
        except ValueError:  # The model has its own words for it.
            return None
        return NetworkFit(_with_room(net, 0), classes)

    def _fit(self, X: np.ndarray, targets: np.ndarray, output: int, drawn: np.ndarray, seed: int) -> Network:
        model = self.model
        generator = np.random.RandomState(seed if model.random_state is None else model.random_state)
        sizes = [X.shape[1], *self.hidden, targets.shape[1]]
        weights = [_initial(generator, *pair, model.activation) for pair in pairwise(sizes)]
        rows, held_out, spreads = self._split(drawn.astype(np.uint32), targets, output, generator, seed)
        schedule = _schedule(model, len(rows))
        net = _network(model, output, weights, schedule.batch_size)
        examples = Examples(X, targets, self.weights)
        answers = np.empty((len(held_out), targets.shape[1]))
        validation = Validation(held_out, spreads, answers, np.empty_like(net.weights))
        moments = np.zeros((3, len(net.weights)))
        if not network.train(net, examples, schedule, rows, validation, moments, state_of(generator)):
            message = f"Adam had not converged when it reached max_iter={model.max_iter}."
            warnings.warn(message, ConvergenceWarning, stacklevel=1)
        if not np.isfinite(net.weights).all():
            raise ValueError("Training diverged.")
        return net

    def _split(
        self, drawn: np.ndarray, targets: np.ndarray, output: int, generator: np.random.RandomState, seed: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows to train on, those to stop early by, and the targets' sums of squares among the latter."""
        if not self.model.early_stopping:
            return drawn, drawn[:0], np.empty(0)
        aside = set_aside(self.model, drawn, self.problem.groups, self.problem.y[drawn], seed)
        if aside is None:
            strata = targets[drawn, 0] if output == network.LOGISTIC else None
            share = self.model.validation_fraction
            rows, held_out = train_test_split(drawn, test_size=share, random_state=generator, stratify=strata)
        else:
            rows = drawn[~aside]
            held_out = drawn[aside]
        weights = self.weights[held_out]
        values = targets[held_out]
        if len(held_out) < 2 or not weights.any():
            raise ValueError("There is too little to validate on.")
        spreads = weights @ (values - np.average(values, axis=0, weights=weights)) ** 2
        if output == network.IDENTITY and not spreads.all():
            raise ValueError("R² is not defined.")
        return rows, held_out, spreads


def _initial(generator: np.random.RandomState, inputs: int, outputs: int, activation: str) -> np.ndarray:
    """Glorot's uniform weights, a row for each output. The intercepts are drawn last, and come last."""
    bound = np.sqrt((2 if activation == "logistic" else 6) / (inputs + outputs))
    return generator.uniform(-bound, bound, (inputs + 1, outputs)).T


def _schedule(model: Estimator, n_rows: int) -> Schedule:
    batch_size = min(n_rows, AUTO_BATCH if model.batch_size == "auto" else int(model.batch_size))
    patience = int(min(model.n_iter_no_change, model.max_iter))
    rates = (model.tol, model.learning_rate_init, model.beta_1, model.beta_2, model.epsilon)
    return Schedule(batch_size, bool(model.shuffle), int(model.max_iter), patience, *map(float, rates))


def _network(model: Estimator, output: int, weights: list[np.ndarray], batch_size: int) -> Network:
    tops = np.cumsum([0, *(matrix.shape[1] for matrix in weights), len(weights[-1]) + 1])
    starts = np.cumsum([0, *(matrix.size for matrix in weights)])
    penalties = [np.tile([float(model.alpha)] * (matrix.shape[1] - 1) + [0], len(matrix)) for matrix in weights]
    flat = np.concatenate([matrix.ravel() for matrix in weights])
    net = Network(ACTIVATIONS[model.activation], output, tops, starts, flat, np.concatenate(penalties))
    return _with_room(net, batch_size)


def _with_room(net: Network, batch_size: int) -> Network:
    """With fresh space for a minibatch."""
    units = aligned_zeros(net.tops[-1], batch_size)
    units[net.tops[1:] - 1] = 1
    return net._replace(units=units, errors=aligned_zeros(len(units), batch_size), by_row=aligned_zeros(2, batch_size))
