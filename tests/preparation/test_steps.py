import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from daskboot import InputError, bias_variance, compare, sweep
from daskboot.data.open import open_source
from daskboot.preparation.steps import with_steps
from tests.data.helpers import sales
from tests.helpers import Mean
from tests.preparation.helpers import build_model

TEXT = sales().drop(columns="price")
NUMBERS = TEXT.drop(columns="city")
CATEGORIES = TEXT.astype({"city": "category"})
MISSING = NUMBERS.mask(NUMBERS > 4)[["size", "rooms"]]
Y = sales().price


class Own(Ridge):
    pass


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (Ridge(), NUMBERS),
        (Ridge(), NUMBERS.astype({"rooms": "category", "year": "Int64", "size": object})),
        (Ridge(), NUMBERS.astype(str)),
        (Ridge(), NUMBERS.assign(day=range(60))),
        (Ridge(), NUMBERS.assign(n=np.arange(60) % 7)),
        (DecisionTreeRegressor(), MISSING),
        (GridSearchCV(DecisionTreeRegressor(), {"max_depth": [1]}, cv=2), MISSING),
        (DummyRegressor(), TEXT),
        (HistGradientBoostingRegressor(max_iter=2), CATEGORIES),
        (HistGradientBoostingRegressor(max_iter=2, categorical_features=["city"]), TEXT),
        (LGBMRegressor(n_estimators=2, verbose=-1), CATEGORIES),
        (XGBRegressor(n_estimators=2, enable_categorical=True), CATEGORIES),
    ],
)
def test_an_estimator_that_takes_the_table_gets_it_untouched(model, X):
    assert build_model(model, open_source(X, Y)) == (model, [])
    model.fit(X, Y)


@pytest.mark.parametrize("model", [Own(), make_pipeline(Ridge()), GridSearchCV(Own(), {})])
def test_a_pipeline_and_a_users_own_class_get_any_table_untouched(model):
    assert build_model(model, open_source(TEXT, Y)) == (model, [])


@pytest.mark.parametrize(
    ("model", "X", "note"),
    [
        (Ridge(), TEXT, "city: one-hot encoded (3 levels)"),
        (Ridge(), TEXT.set_axis([3, 2, 1, 0], axis=1), "1: one-hot encoded (3 levels)"),
        (Ridge(), TEXT.to_numpy(), "2: one-hot encoded (3 levels)"),
        (Ridge(), MISSING.to_numpy(), "1: missing values filled with the mean"),
        (Ridge(), NUMBERS.assign(size=pd.cut(NUMBERS["size"], 2)), "size: one-hot encoded (2 levels)"),
        (XGBRegressor(n_estimators=2, enable_categorical=False), CATEGORIES, "city: coded as integers (3 levels)"),
        (LGBMRegressor(n_estimators=2, verbose=-1), CATEGORIES.assign(agent="x"), "agent: coded as integers (1 level)"),
        (LGBMRegressor(n_estimators=2, verbose=-1), CATEGORIES.rename(columns={"size": "a, b"}), "'a, b': renamed"),
        (XGBRegressor(n_estimators=2), NUMBERS.rename(columns={"size": "m[2]"}), "'m[2]': renamed"),
    ],
)
def test_an_estimator_that_would_fail_gets_steps_and_a_note(model, X, note):
    with pytest.raises(Exception):  # noqa: B017, PT011
        model.fit(X, Y)
    prepared, [noted] = build_model(model, open_source(X, Y))
    assert noted.startswith(note)
    assert np.isfinite(prepared.fit(X, Y).predict(X)).all()


def test_the_added_steps_give_the_figures_of_the_same_steps_by_hand_and_are_listed():
    result = bias_variance(Ridge(), TEXT.assign(rooms=MISSING.rooms), Y, n_resamples=10)
    dummies = pd.get_dummies(TEXT.assign(rooms=MISSING.rooms), dtype=float)
    by_hand = bias_variance(make_pipeline(SimpleImputer(), Ridge()), dummies, Y, n_resamples=10)
    assert result.error == pytest.approx(by_hand.error)
    assert list(result.to_dict()["added"]) == [
        "rooms: missing values filled with the mean",
        "city: one-hot encoded (3 levels)",
    ]


def test_a_comparison_says_which_models_a_step_is_for():
    notes = compare({"a": Ridge(), "b": "tree"}, TEXT, Y, n_resamples=3).to_dict()["added"]
    assert list(notes) == [
        "city: one-hot encoded (3 levels) [a]",
        "tree is DecisionTreeRegressor()",
        "city: coded as integers (3 levels) [b]",
    ]


def test_a_sweep_behind_added_steps_is_one_pass():
    result = sweep(Ridge(), TEXT, Y, param_name="alpha", param_range=[1, 10], n_resamples=20, engine="linear")
    assert len(result._outcome.plan.passes) == 1


def test_a_value_that_is_missing_only_in_the_test_set_is_filled():
    assert bias_variance(Ridge(), NUMBERS[["size", "rooms"]], Y, test=(MISSING, Y), n_resamples=3).error < 2


@pytest.mark.parametrize(
    ("name", "values"),
    [("id", np.arange(60) * 7), ("n", np.arange(60)), ("entry", np.arange(1.0, 61)), ("n", np.arange(60).astype(str))],
)
def test_a_bare_estimator_does_not_learn_an_identifier(name, values):
    table = NUMBERS.assign(**{name: values})
    prepared, [note] = build_model(Ridge(), open_source(table, Y))
    assert prepared[:-1].fit_transform(table).shape == NUMBERS.shape
    assert note.startswith(f"{name}: left out")


def test_digits_with_more_levels_than_histogram_boosting_splits_are_coded():
    table = NUMBERS.assign(street=pd.Categorical((np.arange(60) % 20).astype(str)))
    prepared, [note] = build_model(HistGradientBoostingRegressor(max_iter=2, max_bins=16), open_source(table, Y))
    assert note == "street: coded as integers (20 levels)"
    assert np.isfinite(prepared.fit(table, Y).predict(table)).all()


def test_digits_that_a_file_stores_as_text_are_levels(tmp_path):
    sales().astype({"year": str}).to_parquet(tmp_path / "t.parquet")
    source = open_source(tmp_path / "t.parquet", "price", drop="city")
    assert build_model(Ridge(), source)[1] == ["year: one-hot encoded (4 levels)"]


@pytest.mark.parametrize(
    ("X", "unread"),
    [
        (TEXT.assign(id=[f"h{row}" for row in range(60)]), ""),
        (TEXT.assign(review=[f"I gave it {row} stars" for row in range(60)]), "review"),
        (TEXT.assign(tags=[[row] for row in range(60)]), "tags"),
        (["some words"] * 60, "not a table"),
    ],
)
def test_features_that_cannot_be_read_are_named(X, unread):
    said = with_steps(Ridge(), open_source(X, Y)).unread
    assert unread in said
    assert bool(said) is bool(unread)


@pytest.mark.parametrize("model", ["tree", Ridge(), make_pipeline(SimpleImputer(), Ridge())], ids=str)
def test_names_of_mixed_types_are_refused_with_a_remedy_that_works(model):
    mixed = NUMBERS.rename(columns={"size": 0})
    with pytest.raises(InputError, match=r"others are not \(0\).*X.rename\(columns=str\)"):
        bias_variance(model, mixed, Y)
    assert bias_variance(model, mixed.rename(columns=str), Y, n_resamples=2).error > 0


def test_a_model_that_takes_names_of_mixed_types_gets_them():
    assert bias_variance(Mean(), NUMBERS.rename(columns={"size": 0}), Y, n_resamples=2).error > 0
