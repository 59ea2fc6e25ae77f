from itertools import product

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from daskboot import bias_variance
from daskboot.engines.assembly import build
from daskboot.engines.choice import choose
from daskboot.engines.refit import Refit
from daskboot.engines.tree import engine as tree
from daskboot.stats.batch import Batch
from tests.engines.agreement import both, chosen, problem_of, resamples
from tests.engines.recodings import dummies, standardising, with_gaps
from tests.helpers import TERMS, friedman

LIMITS = {
    "max_depth": [1, 2, 3, 4, 5, 6],
    "min_samples_leaf": [2, 7, 0.05],
    "min_samples_split": [5, 30, 0.2],
    "min_weight_fraction_leaf": [0.0213, 0.1017],
    "min_impurity_decrease": [1e-3, 0.02],
    "max_leaf_nodes": [2, 9, 25],
    "ccp_alpha": [0.00213, 0.0171],
}


def some_limits(rng):
    """Few enough that each of them often decides."""
    return {name: values[rng.integers(len(values))] for name, values in LIMITS.items() if rng.random() < 0.3}


def meets_a_tie(fitted, X, queries):
    """For each query: whether, on its way down scikit-learn's own tree, another feature could send it elsewhere.

    That takes a feature which parts the node's training rows X alike. The engine has no say in this.
    """
    X, queries, nodes = X.astype(np.float32), queries.astype(np.float32), fitted.tree_
    trained, asked = (fitted.decision_path(rows).toarray().astype(bool).T for rows in (X, queries))
    tied = np.zeros(len(queries), bool)
    for node in np.flatnonzero(nodes.children_left >= 0):
        children = nodes.children_left[node], nodes.children_right[node]
        for (low, high), missing in product([children, children[::-1]], [-np.inf, np.inf]):
            known, unknown = (np.nan_to_num(rows, nan=missing, posinf=np.inf) for rows in (X, queries))
            below, above = known[trained[low]].max(axis=0), known[trained[high]].min(axis=0)
            for rival in set(np.flatnonzero(below < above)) - {nodes.feature[node]}:
                goes_low = unknown[:, rival] <= below[rival].astype(float) / 2 + above[rival].astype(float) / 2
                tied |= asked[node] & ((goes_low != asked[low]) | np.isnan(queries[:, rival]))
    return tied


def assert_equal_but_for_ties(found, model, X, problem, batch, r=0):
    """Gives the share of the replicate's predictions that were compared."""
    drawn, rows = batch.drawn(r), batch.rows[batch.span(r)]
    weights = None if problem.weights is None else problem.weights[drawn]
    fitted = clone(model).set_params(random_state=0).fit(X[drawn], problem.y[drawn], weights)
    expected = fitted.predict_proba(X[rows]) if is_classifier(model) else fitted.predict(X[rows])[:, None]
    untied = ~meets_a_tie(fitted, X[drawn], X[rows])
    np.testing.assert_allclose(found[0, batch.span(r)][untied], expected[untied], atol=1e-9)
    return untied.mean()


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("seed", range(24))
def test_with_one_feature_there_are_no_ties_and_every_prediction_is_scikit_learns(seed, outputs):
    rng = np.random.default_rng([seed, outputs])
    limits = some_limits(rng)
    n_rows = rng.integers(5, 200) if seed else 5
    x = rng.normal(size=n_rows).round(rng.choice([1, 6])) * rng.choice([1, 1e-6, 1e6])
    x[rng.random(n_rows) < rng.choice([0, 0.02, 0.3])] = np.nan
    X, y = np.column_stack([x, np.ones(n_rows)]), rng.normal(size=(n_rows, outputs))
    weights = rng.random(n_rows) * (rng.random(n_rows) > 0.1) if seed % 2 else None
    found, expected = both(
        "tree", [DecisionTreeRegressor(**limits)], problem_of(X, y, weights=weights), resamples(n_rows, 2, seed)
    )
    np.testing.assert_allclose(found, expected, atol=1e-9)


CLASSIFIERS = list(product(["gini", "entropy"], [2, 5], [None, "balanced", "given"]))
TASKS = 2 * CLASSIFIERS + 12 * [("value", 0, None)]


@pytest.mark.parametrize("sorts_on_demand", [False, True])
@pytest.mark.parametrize("seed", range(len(TASKS)))
def test_away_from_ties_every_prediction_is_scikit_learns(monkeypatch, sorts_on_demand, seed):
    monkeypatch.setattr(tree, "_SORTS_PER_LIST", 2 * sorts_on_demand)
    kind, n_classes, class_weight = TASKS[seed]
    rng = np.random.default_rng([seed, sorts_on_demand])
    X = with_gaps(rng, rng.normal(size=(300, 5)), [0] if rng.random() < 0.7 else [])
    X[:, 1], X[:, 2], X[:, 3] = X[:, 1].round(), 7, X[:, 4]
    signal = np.nan_to_num(X[:, 0]) + X[:, 1] * X[:, 4] + rng.normal(size=300)
    weights = None if class_weight == "balanced" else 0.5 + rng.random(300)
    limits = {"min_samples_leaf": 4, **some_limits(rng)}  # Two or three rows are parted alike by most features.
    if kind == "value":
        model, problem = DecisionTreeRegressor(**limits), problem_of(X, signal, weights=weights)
    else:
        class_weight = dict(enumerate(1 + rng.random(n_classes))) if class_weight == "given" else class_weight
        limits = {**limits, "max_depth": 2} if weights is None else limits
        model = DecisionTreeClassifier(criterion=kind, class_weight=class_weight, **limits)
        problem = problem_of(X, signal.argsort().argsort() * n_classes // 300, "probability", weights)
    batch = resamples(300, 1, seed)
    found = tree.Tree([model], problem).predict(batch).values
    assert assert_equal_but_for_ties(found, model, X, problem, batch) > 0.85


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sorts_on_demand", [False, True])
def test_filled_scaled_and_dropped_columns_give_the_trees_of_the_recoded_table(monkeypatch, sorts_on_demand, seed):
    monkeypatch.setattr(tree, "_SORTS_PER_LIST", 2 * sorts_on_demand)
    rng = np.random.default_rng(seed)
    X = np.hstack([with_gaps(rng, rng.normal(size=(300, 3)).round(1) * [1, 1e-8, 1e3], [0, 1]), dummies(rng, 300, 6)])
    problem, batch = (
        problem_of(X, np.nan_to_num(X[:, 0] + 1e8 * X[:, 1]) + rng.normal(size=300)),
        resamples(300, 3, seed),
    )
    recoding = standardising(X, batch, 3)
    model = DecisionTreeRegressor(min_samples_leaf=4)
    found = tree.Tree([model], problem, recoded=True).predict(batch, recoding).values
    for r in range(3):
        assert assert_equal_but_for_ties(found, model, recoding.apply(X, r), problem, batch, r) > 0.85


def tied_table(n_rows=320):
    """Whole targets add up exactly. With others, scikit-learn's rounding settles some of the ties."""
    rng = np.random.default_rng(0)
    X, y = friedman(n_rows)
    return np.column_stack(
        [np.zeros((n_rows, 3)), with_gaps(rng, (4 * X).round(), [1]), rng.random((n_rows, 2))]
    ), y.round()


SMALL = {"n_estimators": 4}


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(),
        DecisionTreeRegressor(max_features=2),
        DecisionTreeRegressor(splitter="random", min_samples_leaf=3),
        DecisionTreeClassifier(),
        DecisionTreeClassifier(criterion="entropy", max_features="sqrt"),
        RandomForestRegressor(**SMALL),
        RandomForestRegressor(**SMALL, min_samples_leaf=8, max_samples=0.5),
        RandomForestClassifier(**SMALL),
        RandomForestClassifier(**SMALL, class_weight={0: 9, 1: 1, 2: 1}, min_samples_leaf=5),
        RandomForestClassifier(**SMALL, class_weight="balanced", max_depth=3),
        RandomForestRegressor(**SMALL, max_leaf_nodes=12, ccp_alpha=0.3),
        GradientBoostingRegressor(**SMALL, subsample=0.5, learning_rate=0.5, min_samples_leaf=4),
        GradientBoostingClassifier(n_estimators=2, subsample=0.7, max_features=3),
        ExtraTreesRegressor(**SMALL),
        ExtraTreesRegressor(**SMALL, bootstrap=True, max_samples=40, max_features=0.5),
        ExtraTreesClassifier(**SMALL),
    ],
    ids=repr,
)
def test_where_chance_decides_the_predictions_have_scikit_learns_distribution(model):
    """On one resample under many seeds, each row's mean prediction agrees, and so does their spread."""
    X, y = tied_table()
    X = np.nan_to_num(X) if hasattr(model, "subsample") else X
    problem = problem_of(X, np.digitize(y, [9, 16]), "probability") if is_classifier(model) else problem_of(X, y)
    one, size = resamples(len(y), 1), 150
    batch = type(one).of(np.arange(size), np.arange(size), one.counts.repeat(size, axis=0))
    ours = build([model], problem).predict(batch).values.reshape(size, -1)
    theirs = Refit([model], problem).predict(batch).reshape(size, -1)
    noise = (ours.var(axis=0) + theirs.var(axis=0)).mean() / size
    assert np.mean((ours.mean(axis=0) - theirs.mean(axis=0)) ** 2) < 2.2 * noise
    assert ours.var(axis=0).mean() == pytest.approx(theirs.var(axis=0).mean(), rel=0.1)


def test_the_terms_of_an_unpruned_tree_agree_with_refit_within_monte_carlo_error():
    X, y = friedman(400)
    ours, theirs = (
        bias_variance(DecisionTreeRegressor(), X.round(1), y, n_resamples=400, engine=name)
        for name in ("tree", "refit")
    )
    for term in TERMS:
        assert getattr(ours, term) == pytest.approx(getattr(theirs, term), abs=2 * theirs.standard_error[term])


def test_a_forest_without_chance_is_its_one_tree():
    X, y = friedman(400)
    model = RandomForestRegressor(3, bootstrap=False, min_samples_leaf=15)
    np.testing.assert_allclose(*both("forest", [model], problem_of(X, y), resamples(400)))


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(), RandomForestClassifier(3), ExtraTreesClassifier(3)], ids=repr
)
def test_a_depth_is_the_same_alone_and_in_a_sweep_and_a_replicate_in_any_batch(model):
    problem, batch = problem_of(*load_digits(return_X_y=True), "label"), resamples(1797, 3)
    models = [clone(model).set_params(max_depth=depth) for depth in (1, 4, 9, None)]
    for swept, each in zip(build(models, problem).predict(batch).values, models, strict=True):
        assert (build([each], problem).predict(batch.only(1)).values[0] == swept[batch.span(1)]).all()


def test_a_set_seed_is_kept_and_an_unset_one_follows_the_replicate():
    problem, one = problem_of(*friedman(2000)), resamples(2000, 1)
    batch = type(one).of(np.arange(2), np.arange(2), one.counts.repeat(2, axis=0))
    for seed, alike in {7: True, None: False}.items():
        first, second = (
            tree.Tree([DecisionTreeRegressor(random_state=seed)], problem).predict(batch).values.reshape(2, -1)
        )
        assert (first == second).all() == alike


def test_a_tree_as_deep_as_it_has_rows_is_grown():
    X, y = np.arange(900.0)[:, None], 1.3 ** np.arange(900) * (-1) ** np.arange(900)
    np.testing.assert_allclose(*both("tree", [DecisionTreeRegressor()], problem_of(X, y), resamples(900, 2)), atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(monotonic_cst=[1, 0, 0, 0, 0]),
        DecisionTreeRegressor(criterion="absolute_error"),
        GradientBoostingRegressor(loss="huber"),
    ],
    ids=repr,
)
def test_an_unknown_setting_goes_to_refit_by_name(model):
    engine = chosen([model], problem_of(*friedman(400)))
    assert (engine.name, "=" in engine.reason) == ("refit", True)


@pytest.mark.parametrize(
    ("model", "offset"), [(DecisionTreeRegressor(max_features=2, random_state=2), 0), (DecisionTreeRegressor(), 1e9)]
)
def test_where_scikit_learns_own_seed_or_rounding_makes_the_model_it_is_refitted(model, offset):
    X, y = friedman(400)
    assert bias_variance(model, X, y + offset, n_resamples=2).engine == "refit"


def test_pruned_trees_are_the_same_alone_and_in_one_sweep():
    problem, batch = problem_of(*friedman(400)), resamples(400, 2)
    settings = [{}, {"max_leaf_nodes": 2}, {"max_leaf_nodes": 30}, {"ccp_alpha": 0.1, "max_leaf_nodes": 40}]
    by_depth = [{"max_depth": depth, "ccp_alpha": alpha} for depth, alpha in product([3, None], [0, 0.05, 1e3])]
    for sweep in settings, by_depth:
        models = [DecisionTreeRegressor(**each) for each in sweep]
        alone = np.concatenate([chosen([model], problem, "tree").predict(batch) for model in models])
        np.testing.assert_allclose(chosen(models, problem, "tree").predict(batch), alone)


def test_trees_with_a_limit_on_leaves_share_no_pass_across_depths():
    models = [DecisionTreeRegressor(max_leaf_nodes=8, max_depth=depth) for depth in (3, None)]
    assert [choice.decision.engine for choice in choose(models, problem_of(*friedman(400)))] == ["tree", "tree"]


@pytest.mark.parametrize("scale", [1e-30, 1e-7, 1e30])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_stamps_odd_scales_heavy_ties_and_a_sorted_target_give_scikit_learns_tree(scale, dtype):
    rng = np.random.default_rng(0)
    signal = np.sort(rng.normal(size=400))
    noisy = signal[:, None] + rng.normal(size=(400, 4))
    X = np.column_stack([1.7e18 + 1e12 * noisy[:, 0], scale * noisy[:, 1], noisy[:, 2] > 1, 1.7e9 + 300 * noisy[:, 3]])
    X, model = X.astype(dtype), DecisionTreeRegressor(min_samples_leaf=5)
    problem, batch = problem_of(X, signal * min(scale, 1)), resamples(400, 1)
    found = chosen([model], problem, "tree").predict(batch) / min(scale, 1)
    expected = Refit([model], problem).predict(batch) / min(scale, 1)
    assert np.isclose(found, expected, atol=1e-6).mean() > 0.95


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(random_state=0),
        DecisionTreeRegressor(random_state=0, max_leaf_nodes=6),
        RandomForestRegressor(2, random_state=0),
        GradientBoostingRegressor(n_estimators=3, learning_rate=1, random_state=0),
    ],
    ids=repr,
)
def test_a_seeded_model_is_refitted_where_it_meets_the_same_tie_in_every_resample(model):
    """Two features part the drawn rows alike, and disagree on all the others."""
    side = np.arange(400) % 2
    X = np.column_stack([side, np.where(np.arange(400) < 300, side, 1 - side), np.arange(400) // 2])
    problem = problem_of(X, side + np.random.default_rng(0).normal(size=400) / 10)
    batch = Batch.of(np.arange(1), np.arange(1), (np.arange(400) < 300)[None].astype(np.int32))
    assert build([model], problem).predict(batch).declined.all()
    assert not build([clone(model).set_params(random_state=None)], problem).predict(batch).declined.any()


@pytest.mark.parametrize("model", [DecisionTreeRegressor(), RandomForestRegressor(40)], ids=repr)
@pytest.mark.parametrize(("n_groups", "is_refitted"), [(10, True), (100, False)])
def test_with_any_seed_a_model_is_refitted_where_ties_place_one_of_a_few_groups(model, n_groups, is_refitted):
    """There scikit-learn's rounding favours the same side of a tie in most resamples."""
    rng = np.random.default_rng(0)
    groups = np.arange(1000) % n_groups
    problem = problem_of(rng.normal(size=(n_groups, 5))[groups], rng.normal(size=n_groups)[groups])
    counts = np.ascontiguousarray(resamples(n_groups, 20).counts[:, groups])
    declined = build([model], problem).predict(Batch.of(np.arange(20), np.arange(20), counts)).declined
    assert declined.mean() > 0.6 if is_refitted else not declined.any()


def test_a_seeded_tree_on_an_ordinary_table_with_twin_features_is_not_refitted():
    X, y = friedman(2000)
    engine = tree.Tree([DecisionTreeRegressor(random_state=0)], problem_of(np.column_stack([X, -X[:, 3]]), y))
    assert not engine.predict(resamples(2000, 20)).declined.any()
