import platform
from itertools import product

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from daskboot import bias_variance
from daskboot.engines.assembly import build
from daskboot.engines.refit import Refit
from daskboot.engines.tree import engine as tree
from daskboot.stats.batch import Batch
from tests.engines.agreement import both, chosen, problem_of, resamples
from tests.engines.recodings import dummies, standardising, with_gaps
from tests.helpers import TERMS, friedman, terms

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


def assert_equal_to_refit(models, problem, batch):
    predictions = build(models, problem).fit_predict(batch)
    assert not predictions.declined.any()
    np.testing.assert_allclose(predictions.values, Refit(models, problem).fit_predict(batch).values, atol=1e-9)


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


@pytest.mark.parametrize("sorts_on_demand", [False, True])
@pytest.mark.parametrize("seed", range(30))
def test_on_whole_numbers_every_tie_and_draw_is_scikit_learns(monkeypatch, sorts_on_demand, seed):
    monkeypatch.setattr(tree, "_SORTS_PER_LIST", 2 * sorts_on_demand)
    rng = np.random.default_rng([seed, sorts_on_demand])
    X, y = tied_table()
    n_classes = [0, 2, 5][seed % 3]
    settings = some_limits(rng) | {
        "max_features": [None, None, 1, "sqrt", 0.7][rng.integers(5)],
        "splitter": rng.choice(["best", "best", "random"]),
        "random_state": [None, seed][rng.integers(2)],
    }
    weights = rng.integers(4, size=len(y)).astype(float) if seed % 2 else None
    if not n_classes:
        model, problem = DecisionTreeRegressor(**settings), problem_of(X, y / 4, weights=weights)
    elif platform.machine().lower() in ("x86_64", "amd64"):
        model, problem = DecisionTreeClassifier(**settings), problem_of(X, y % n_classes, "probability", weights)
    else:
        pytest.skip("The compiler may have changed the rounding of scikit-learn's Gini score.")
    assert_equal_to_refit([model], problem, resamples(len(y), 2, seed))


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("class_weight", [None, "balanced", "given"])
def test_with_any_weights_a_tree_of_large_leaves_is_scikit_learns(n_classes, criterion, class_weight):
    rng = np.random.default_rng(n_classes)
    X = with_gaps(rng, rng.normal(size=(300, 5)), [0])
    labels = (X[:, 1] + X[:, 2] + 2 * rng.normal(size=300)).argsort().argsort() * n_classes // 300
    weights = None if class_weight == "balanced" else 0.5 + rng.random(300)
    class_weight = dict(enumerate(1 + rng.random(n_classes))) if class_weight == "given" else class_weight
    model = DecisionTreeClassifier(criterion=criterion, class_weight=class_weight, max_depth=2, min_samples_leaf=20)
    assert_equal_to_refit([model], problem_of(X, labels, "probability", weights), resamples(300, 1))


@pytest.mark.parametrize("max_features", [None, 2])
def test_filled_scaled_and_dropped_columns_give_the_trees_of_the_recoded_table(max_features):
    rng = np.random.default_rng(0)
    X = np.hstack([with_gaps(rng, rng.normal(size=(300, 3)).round(1) * [1, 1e-8, 1e3], [0, 1]), dummies(rng, 300, 6)])
    problem = problem_of(X, (9 * np.nan_to_num(X[:, 0] + 1e8 * X[:, 1]) + rng.normal(size=300)).round())
    batch = resamples(300, 3)
    recoding = standardising(X, batch, 3)
    model = DecisionTreeRegressor(max_features=max_features)
    found = tree.Tree([model], problem, recoded=True).fit_predict(batch, recoding).values
    for r in range(3):
        expected = Refit([model], problem_of(recoding.apply(X, r), problem.y)).fit_predict(batch.only(r)).values
        np.testing.assert_allclose(found[:, batch.span(r)], expected)


def tied_table(n_rows=320):
    """Whole targets add up exactly. With others, scikit-learn's rounding settles some of the ties."""
    rng = np.random.default_rng(0)
    X, y = friedman(n_rows)
    return np.column_stack(
        [np.zeros((n_rows, 3)), with_gaps(rng, (4 * X).round(), [1]), rng.random((n_rows, 2))]
    ), y.round()


SMALL = {"n_estimators": 4}


@pytest.mark.parametrize("random_state", [None, 5])
@pytest.mark.parametrize(
    ("model", "is_weighted"),
    [
        (RandomForestRegressor(**SMALL), False),
        (RandomForestRegressor(**SMALL, min_samples_leaf=8, max_samples=0.5, max_features="sqrt"), True),
        (RandomForestRegressor(**SMALL, max_leaf_nodes=12, ccp_alpha=0.313, max_samples=500), False),
        (RandomForestRegressor(**SMALL, max_samples=5), False),
        (RandomForestRegressor(**SMALL, bootstrap=False, max_features=2), False),
        (RandomForestClassifier(**SMALL, max_depth=2), False),
        (RandomForestClassifier(**SMALL, class_weight={0: 9, 1: 1, 2: 1}, max_depth=2), True),
        (RandomForestClassifier(**SMALL, class_weight="balanced", max_depth=2, max_samples=0.71), False),
        (ExtraTreesRegressor(**SMALL), False),
        (ExtraTreesRegressor(**SMALL, bootstrap=True, max_samples=40, max_features=0.5), True),
        (ExtraTreesClassifier(**SMALL, max_depth=2), False),
    ],
    ids=str,
)
def test_a_forest_makes_scikit_learns_draws(model, is_weighted, random_state):
    X, y = tied_table()
    weights = np.random.default_rng(1).random(len(y)) if is_weighted else None
    y, output = (np.digitize(y, [9, 16]), "probability") if is_classifier(model) else (y, "value")
    model = clone(model).set_params(random_state=random_state)
    assert_equal_to_refit([model], problem_of(X, y, output, weights), resamples(len(y), 2))


def test_a_shallow_seeded_forest_gives_the_terms_of_refitting_on_any_target():
    X, y = friedman(500)
    model = ExtraTreesRegressor(5, max_features=2, max_depth=3, min_samples_leaf=10, random_state=11)
    ours, theirs = (bias_variance(model, X, y, n_resamples=10, engine=name) for name in ("forest", "refit"))
    assert ours.n_refitted == 0
    assert terms(ours) == pytest.approx(terms(theirs))


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(max_features=2),
        DecisionTreeClassifier(criterion="entropy", max_features="sqrt"),
        ExtraTreesRegressor(2),
    ],
    ids=repr,
)
def test_where_rounding_decides_the_predictions_have_scikit_learns_distribution(model):
    """On one resample under many seeds, each row's mean prediction agrees, and so does their spread."""
    X, y = tied_table()
    y = y + np.random.default_rng(0).random(len(y))
    problem = problem_of(X, np.digitize(y, [9, 16]), "probability") if is_classifier(model) else problem_of(X, y)
    one, size = resamples(len(y), 1), 150
    batch = type(one).of(np.arange(size), np.arange(size), one.counts.repeat(size, axis=0))
    ours = build([model], problem).fit_predict(batch).values.reshape(size, -1)
    theirs = Refit([model], problem).fit_predict(batch).values.reshape(size, -1)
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


def test_each_member_of_a_seeded_sweep_is_its_own_refit():
    grid = product([1, 4, None], [None, 7, 30], [0, 0.213])
    models = [
        RandomForestRegressor(2, max_features=2, max_depth=depth, max_leaf_nodes=size, ccp_alpha=alpha, random_state=1)
        for depth, size, alpha in grid
    ]
    assert_equal_to_refit(models, problem_of(*tied_table()), resamples(320, 1))


def test_without_a_seed_each_depth_of_a_sweep_is_the_top_of_the_deepest_tree():
    (X, y), batch = tied_table(), resamples(320, 1)
    models = [DecisionTreeRegressor(max_depth=depth, max_features=3) for depth in (3, None, 1, 6)]
    found = chosen(models, problem_of(X, y), "tree").predict(batch)[..., 0]
    deepest = DecisionTreeRegressor(max_features=3, random_state=batch.seeds[0]).fit(
        X[batch.drawn(0)], y[batch.drawn(0)]
    )
    paths = deepest.decision_path(X[batch.rows].astype(np.float32)).tolil().rows
    for model, values in zip(models, found, strict=True):
        ends = [path[: (model.max_depth or len(path)) + 1][-1] for path in paths]
        np.testing.assert_allclose(values, deepest.tree_.value[ends, 0, 0])


def test_a_set_seed_is_kept_and_an_unset_one_follows_the_replicate():
    problem, one = problem_of(*friedman(2000)), resamples(2000, 1)
    batch = type(one).of(np.arange(2), np.arange(2), one.counts.repeat(2, axis=0))
    for seed, alike in {7: True, None: False}.items():
        first, second = (
            tree.Tree([DecisionTreeRegressor(random_state=seed)], problem).fit_predict(batch).values.reshape(2, -1)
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
        GradientBoostingRegressor(init="zero"),
    ],
    ids=repr,
)
def test_an_unknown_setting_goes_to_refit_by_name(model):
    engine = chosen([model], problem_of(*friedman(400)))
    assert (engine.name, "=" in engine.reason) == ("refit", True)


def test_a_target_so_far_from_zero_that_rounding_makes_the_tree_is_refitted():
    X, y = friedman(400)
    assert bias_variance(DecisionTreeRegressor(), X, y + 1e9, n_resamples=2).engine == "refit"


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
    expected = Refit([model], problem).fit_predict(batch).values / min(scale, 1)
    assert np.isclose(found, expected, atol=1e-6).mean() > 0.95


@pytest.mark.parametrize("model", [DecisionTreeRegressor(), RandomForestRegressor(40)], ids=repr)
@pytest.mark.parametrize(("n_groups", "is_refitted"), [(10, True), (100, False)])
def test_with_any_seed_a_model_is_refitted_where_ties_place_one_of_a_few_groups(model, n_groups, is_refitted):
    """There scikit-learn's rounding favours the same side of a tie in most resamples."""
    rng = np.random.default_rng(0)
    groups = np.arange(1000) % n_groups
    problem = problem_of(rng.normal(size=(n_groups, 5))[groups], rng.normal(size=n_groups)[groups])
    counts = np.ascontiguousarray(resamples(n_groups, 20).counts[:, groups])
    declined = build([model], problem).fit_predict(Batch.of(np.arange(20), np.arange(20), counts)).declined
    assert declined.mean() > 0.6 if is_refitted else not declined.any()


def test_a_lone_seeded_tree_is_refitted_on_few_rows_unless_its_sums_are_exact():
    X, y = friedman(60)
    for target, is_refitted in (y, True), (y.round(), False):
        engine = build([DecisionTreeRegressor(random_state=0)], problem_of(X, target))
        assert engine.fit_predict(resamples(60, 1)).declined[0] == is_refitted


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {1: 3.3}], ids=str)
@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_a_forest_weighs_its_classes_as_scikit_learn_does(class_weight, bootstrap, weighted):
    X, y = friedman(400)
    weights = 0.5 + np.random.default_rng(0).random(400) if weighted else None
    model = RandomForestClassifier(3, max_depth=2, bootstrap=bootstrap, class_weight=class_weight)
    problem = problem_of(X, np.digitize(y, np.quantile(y, [0.6, 0.9])), "probability", weights)
    np.testing.assert_allclose(*both("forest", [model], problem, resamples(400, 2)), atol=1e-12)
