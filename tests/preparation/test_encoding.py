import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from daskboot import bias_variance
from daskboot.data import profile
from daskboot.data.open import open_source
from daskboot.data.sources import stored
from daskboot.errors import InputError
from daskboot.preparation.treatments import MAX_DUMMIES
from tests.data.helpers import write_parts
from tests.preparation.helpers import build_model


def raw(n=600):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "rooms": pd.array(rng.choice([1, 2, None], n), "Int64"),
            "garden": pd.array(rng.choice([True, False, None], n), "boolean"),
            "sold": pd.to_datetime(rng.choice(["2020-01-01", "2020-01-09", None], n), utc=True),
            "city": [*rng.choice(["Oslo", "Lima", None], n - 1), "Pune"],
            "agent": pd.array(rng.choice(["x", "y", None], n), "string"),
            "zone": pd.Categorical(rng.choice([10, 9, None], n)),
            "street": rng.integers(120, size=n).astype(str),
            "id": [f"h{row}" for row in range(n)],
            "empty": np.nan,
            "blob": [bytes([row % 3]) for row in range(n)],
            "price": rng.normal(size=n),
        }
    )


def encoded(text, frame):
    model, notes = build_model(text, open_source(frame, np.arange(len(frame)) / 7))
    return model[:-1].fit_transform(frame), notes


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text", ["tree", "linear", "knn", "boosting", "SVR", "GradientBoostingRegressor(n_estimators=2)", "XGBRegressor"]
)
def test_a_raw_table_is_fitted_and_levels_that_were_not_drawn_are_predicted(text):
    frame = raw()
    model, _ = build_model(text, open_source(frame, "price"))
    X = frame.drop(columns="price")
    assert np.abs(model.fit(X[:300], frame.price[:300]).predict(X[300:])).max() < 10


def test_each_column_gets_its_values_and_its_note():
    frame = pd.DataFrame(
        {
            "size": [1, np.nan, 5],
            "sold": pd.to_datetime(["1970-01-02 12:00", "1970-01-01 00:00", "1971-01-01 00:00"]),
            "wait": pd.to_timedelta([6, 24, 0], "h"),
            "garden": [True, False, True],
            "city": ["Oslo", None, "Lima"],
        }
    )
    table, notes = encoded("Ridge", frame)
    assert table.tolist() == [[1, 1.5, 0.25, 1, 0, 1], [3, 0, 1, 0, 0, 0], [5, 365, 0, 1, 1, 0]]
    assert notes == [
        "size: missing values filled with the mean",
        "sold: turned into days since 1970",
        "wait: turned into days",
        "city: one-hot encoded (2 levels; missing values form one more)",
    ]


def test_trees_get_one_column_of_codes_in_the_categories_order():
    size = pd.Categorical(["L", "S", None, "M"], ["S", "M", "L"], ordered=True)
    assert encoded("tree", pd.DataFrame({"size": size}))[0].ravel().tolist() == [2, 0, -1, 1]


def test_boosting_gets_categories_as_they_are():
    source = open_source(raw(), "price", features=["size", "zone"])
    assert build_model("HistGradientBoostingRegressor()", source)[1] == []


def test_identifiers_and_many_levels_do_not_explode(monkeypatch):
    table, notes = encoded("ridge", raw()[["street", "id"]])
    assert table.shape[1] == MAX_DUMMIES
    assert table.sum() == raw().street.value_counts()[:MAX_DUMMIES].sum()
    assert notes[-1].startswith("id: left out")
    monkeypatch.setattr(profile, "MAX_COUNTED_LEVELS", 100)
    assert "too many distinct" in encoded("ridge", raw()[["street", "size"]])[1][1]


def test_the_decision_is_made_block_by_block_and_does_not_depend_on_the_files(tmp_path, monkeypatch):
    frame = raw()
    whole, notes = build_model("ridge", open_source(frame, "price"))
    monkeypatch.setattr(stored, "BLOCK_BYTES", 5_000)
    source = open_source(write_parts(tmp_path, frame[:7], frame[7:], row_group_size=50), "price")
    sizes, read = [], source.read
    monkeypatch.setattr(source, "read", lambda start, stop: sizes.append(stop - start) or read(start, stop))
    split, split_notes = build_model("ridge", source)
    assert split_notes == notes
    assert max(sizes) < 100
    X = frame.drop(columns="price")
    np.testing.assert_array_equal(split[0].fit_transform(read().X), whole[0].fit_transform(X))


@pytest.mark.parametrize(("text", "engine"), [("linear", "linear"), ("ridge", "linear")])
def test_the_added_steps_keep_the_fast_engine(text, engine):
    assert bias_variance(text, raw(), "price", n_resamples=20, engine=engine).engine == engine


@pytest.mark.parametrize(
    ("column", "message"), [([1, np.inf] * 10, "10 infinite values"), (list("abcdefghijklmnopqrst"), "No column can")]
)
def test_a_table_that_cannot_be_encoded_is_refused(column, message):
    with pytest.raises(InputError, match=message):
        encoded("ridge", pd.DataFrame({"x": column}))


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.period_range("1970-01", periods=3, freq="M"), [0, 31, 59]),
        ([datetime.date(1970, 1, day) for day in (1, 2, 4)], [0, 1, 3]),
        (["1970-01-01", "1970-01-02 12:00", "1970-01-04"], [0, 1.5, 3]),
        (pd.array([0, 1, 3], "date32[pyarrow]"), [0, 1, 3]),
        ([datetime.time(6), datetime.time(12), datetime.time(0)], [0.25, 0.5, 0]),
        ([Decimal("1.5"), pd.NA, Decimal("2.5")], [1.5, 2, 2.5]),
    ],
)
def test_dates_and_numbers_in_any_form_become_one_column_of_numbers(column, expected):
    assert encoded("Ridge", pd.DataFrame({"x": column}))[0].ravel().tolist() == expected


@pytest.mark.parametrize(
    "column",
    [pd.date_range("2024-03-01", periods=400, freq="s"), 1_700_000_000 + np.arange(400)],
    ids=["dates", "epoch"],
)
def test_seconds_survive_a_trees_single_precision(column):
    table, _ = encoded("tree", pd.DataFrame({"t": column}))
    assert np.diff(table.astype(np.float32).ravel()).tolist() == [1] * 399


def test_levels_in_two_unicode_forms_are_one_and_those_in_two_cases_are_named():
    table, notes = encoded("tree", pd.DataFrame({"city": ["Malm\u00f6", "Malmo\u0308", "Oslo", "oslo", 7]}))
    assert table.ravel().tolist() == [1, 1, 2, 3, 0]
    assert "'Oslo' and 'oslo' differ only in letter case" in notes[-1]


@pytest.mark.parametrize(
    ("name", "values", "left_out"),
    [
        ("Unnamed: 0", np.arange(50), True),
        ("n", np.arange(1, 51), True),
        ("customer_id", np.arange(50) ** 2, True),
        ("uid", np.arange(50) ** 2, True),
        ("liquid", np.arange(50) ** 2, False),
        ("OrderNo", 1000.0 - np.arange(50), True),
        ("store_id", np.arange(50) % 5, False),
        ("paid", np.arange(50) ** 2, False),
        ("year", np.arange(1970, 2020), False),
        ("day", np.arange(50), False),
    ],
)
def test_row_numbers_and_identifiers_are_no_features_unless_they_are_asked_for(name, values, left_out):
    frame = pd.DataFrame({name: values, "size": np.sin(np.arange(50)), "y": np.sqrt(np.arange(50))})
    model, notes = build_model("ridge", open_source(frame, "y"))
    assert model[:-1].fit_transform(frame[[name, "size"]]).shape[1] == 2 - left_out
    assert any(note.startswith(f"{name}: left out") for note in notes) is left_out
    assert "left out" not in str(build_model("ridge", open_source(frame, "y", features=[name, "size"]))[1])


@pytest.mark.parametrize(
    "text",
    [
        "HistGradientBoostingRegressor(max_iter=5, monotonic_cst=[0, 0, 0, -1])",
        "HistGradientBoostingRegressor(max_iter=5, monotonic_cst={'size': -1})",
        "XGBRegressor(n_estimators=5, monotone_constraints='(0,0,0,-1)')",
        "GridSearchCV(DecisionTreeRegressor(), {'monotonic_cst': [[0, 0, 0, -1]]}, cv=2)",
    ],
)
def test_a_constraint_stays_with_its_column(text):
    frame = raw(200)[["id", "city", "rooms"]].assign(rooms=1, size=np.linspace(0, 1, 200))
    model, _ = build_model(text, open_source(frame, frame["size"]))
    predictions = model.fit(frame, frame["size"] + (frame.city == "Oslo")).predict(frame.assign(city="Oslo"))
    assert np.diff(predictions).max() <= 1e-9
    assert predictions.mean() > model.predict(frame.assign(city="Lima")).mean() + 0.2


def test_vectors_and_fractions_written_as_text_are_numbers():
    frame = pd.DataFrame({"e": [np.array([1.0, 2]), None, np.array([3.0, 6])], "x": ["0.5", "2", None]})
    table, notes = encoded("Ridge", frame)
    assert table.tolist() == [[1, 2, 0.5], [2, 4, 2], [3, 6, 1.25]]
    assert [note.partition(",")[0] for note in notes] == ["e: spread over 2 columns", "x: text read as numbers"]
