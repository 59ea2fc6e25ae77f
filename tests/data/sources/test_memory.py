import pickle
import subprocess
import sys
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from daskboot.data.limits import MAX_CLASSES, MAX_COLUMNS
from daskboot.data.open import open_source
from daskboot.errors import InputError
from tests.data.helpers import assert_holds, opened, read, sales

X, Y = np.arange(12.0).reshape(4, 3), np.array([1.0, 2, 3, 4])


@pytest.mark.parametrize("features", [X, X.astype("f4"), np.asfortranarray(X), sparse.csr_array(X), pd.DataFrame(X)])
def test_features_that_are_in_shape_are_not_copied(features):
    data = read(features, Y)
    assert data.X is features
    assert np.shares_memory(data.y, Y)


def test_an_array_job_imports_neither_dask_nor_arrow_datasets():
    code = (
        "import sys; from daskboot.data.open import open_source; open_source([[1], [2]], [1, 2]).survey(True);"
        "assert not {'dask', 'pyarrow.dataset'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_frame_keeps_its_names_dtypes_and_index_and_is_not_changed():
    frame = sales().astype({"city": "category", "rooms": "Int16"}).set_axis(range(160, 100, -1))
    before = frame.copy()
    assert_holds(read(frame, "price"), before)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    "convert",
    [pa.table, pl.from_pandas, pa.RecordBatch.from_pandas, duckdb.from_df, lambda frame: frame.to_dict("list")],
)
def test_other_tables_read_like_the_frame(convert):
    assert_holds(read(convert(sales()), "price"), sales())


def test_an_arrow_table_keeps_the_index_that_pandas_stored():
    frame = sales().set_axis(pd.Index([f"h{row}" for row in range(60)], name="house"))
    assert_holds(read(pa.table(frame), "price"), frame)


def test_a_nested_column_is_refused_only_when_it_is_used():
    table = pl.DataFrame({"x": [1, 2], "tags": [[1], []], "note": ["a", "b"], "y": [1, 2]})
    with pytest.raises(InputError, match="'tags' is nested"):
        read(table, "y")
    source = opened(table, "y", features=["x"])
    assert list(source.read().X) == ["x"]
    assert source.column("note").tolist() == ["a", "b"]


def test_columns_take_their_roles_and_leave_the_features():
    frame = sales()
    source = opened(frame, ["price", "size"], groups="city", sample_weight="rooms")
    data = source.read(5, 9)
    assert list(data.X) == ["year"]
    assert source.survey(False).targets == ("price", "size")
    np.testing.assert_array_equal(data.y, frame[["price", "size"]][5:9])
    np.testing.assert_array_equal(data.weights, frame.rooms[5:9])
    assert data.groups.tolist() == source.column("city", 5, 9).tolist() == frame.city[5:9].tolist()


def test_any_column_can_be_had_and_none_is_sent_twice():
    frame = pd.DataFrame(np.arange(50_000.0).reshape(-1, 10)).add_prefix("x")
    assert len(pickle.dumps(opened(frame, "x0"))) < 1.2 * len(pickle.dumps(frame))
    source = opened(frame, "x0", drop="x1", filters="x0 > 10")
    assert [source.column(name, 1, 2).to_dict() for name in ("x1", "x2")] == [{3: 31}, {3: 32}]
    with pytest.raises(InputError, match="Did you mean 'x2'"):
        source.column("X2")


def test_a_named_index_can_give_the_groups():
    data = read(sales().set_index("city"), "price", groups="city")
    assert list(data.X) == ["size", "rooms", "year"]
    assert data.groups.tolist() == sales().city.tolist()


def test_an_arrays_columns_are_chosen_by_position():
    np.testing.assert_array_equal(read(X, Y, features=[2, 0]).X, X[:, [2, 0]])
    np.testing.assert_array_equal(read(sparse.coo_matrix(X), Y, drop=1).X.toarray(), X[:, [0, 2]])
    assert opened(sparse.csr_array(X), Y).column(1, 1, 3).tolist() == [4, 7]


def test_texts_stay_one_per_row_and_numbers_among_text_stay_numbers():
    assert read(["a cat", "a dog"], ["x", "y"]).X.tolist() == ["a cat", "a dog"]
    assert read([[1.5, "a"], [2.5, "b"]], [0, 1]).X[0, 0] == 1.5


def test_a_masked_value_is_a_gap():
    assert np.isnan(read(np.ma.masked_equal(X, 4), Y).X[1, 1])


@pytest.mark.parametrize(
    ("y", "labels", "numeric"),
    [
        (["b", "a", "b", "c"], ["a", "b", "c"], False),
        (pd.Series(["b", "a", "b", "a"], dtype="category"), ["a", "b"], False),
        (pl.Series(["b", "a", "b", "a"]), ["a", "b"], False),
        (pd.Series([3, 1, 3, 1], dtype="category"), [1, 3], True),
        (pd.Series([True, False, True, True], dtype="boolean"), [False, True], True),
        (np.array([3, 1, 3, 1], dtype=object), [1, 3], True),
        ([Decimal("0.5"), Decimal(2), Decimal(2), Decimal(2)], [0.5, 2.0], True),
        (pd.DataFrame({"one": [3, 1, 3, 1]}), [1, 3], True),
    ],
)
def test_the_survey_finds_the_labels_in_their_own_type(y, labels, numeric):
    source = open_source(X, y)
    survey = source.survey(labels=True)
    assert repr(survey.labels.tolist()) == repr(labels)
    assert survey.numeric is numeric
    assert source.read().y.shape == (4,)


@pytest.mark.parametrize(("count", "listed"), [(MAX_CLASSES, True), (MAX_CLASSES + 1, False)])
def test_labels_are_listed_up_to_the_limit(count, listed):
    y = np.repeat(np.arange(count), 6)
    assert (open_source(y[:, None], y).survey(labels=True).labels is not None) is listed


@pytest.mark.parametrize(
    ("features", "y", "options", "message"),
    [
        (X, Y[:3], {}, "4 rows but y has 3"),
        (X, Y, {"groups": [1, 2]}, "4 rows but groups has 2"),
        (X, [1, np.nan, None, 4], {}, r"2 missing values \(first: row 1\)"),
        (X, ["a", None, "b", "a"], {}, "1 missing value "),
        (X, [1, 2, np.inf, 4], {}, r"1 infinite value \(first: row 2\)"),
        (X, [1, "a", 2, 3], {}, "int and str"),
        (X, np.arange(4) * 1j, {}, "complex"),
        (X, None, {}, "No target"),
        (X, "price", {}, "no named columns"),
        (X, Y, {"sample_weight": [1, -1, 1, 1]}, "1 negative value"),
        (X, Y, {"sample_weight": [1, None, 1, 1]}, "1 missing value"),
        (X, Y, {"sample_weight": [0, 0, 0, 0]}, "Every weight is zero"),
        (X, Y, {"sample_weight": list("abcd")}, "must be numbers"),
        (X, Y, {"groups": ["a", None, "b", "b"]}, "groups has 1 missing"),
        (X, Y, {"groups": [Decimal(10**19 + row) for row in range(4)]}, "too long for floating point"),
        (X, Y, {"csv": {"sep": ";"}}, "for CSV files"),
        (X[:0], Y[:0], {}, "no rows"),
        (X[:, :0], Y, {}, "no columns"),
        (None, Y, {}, "NoneType"),
        ([[1, 2], [3]], [1, 2], {}, "differ in length"),
        (np.zeros((2, MAX_COLUMNS + 1), bool), [1, 2], {}, "limit of 100,000"),
        (pd.DataFrame(X), pd.Series(Y)[::-1], {}, "different indexes"),
        (pd.DataFrame(X, columns=list("aab")), Y, {}, "2 columns are named 'a'"),
        (sales(), "Price", {}, "Did you mean 'price'"),
        (sales(), ["price", "siz"], {}, "Did you mean 'size'"),
        (sales(), "price", {"features": ["size", "price"]}, "is the target"),
        (pl.from_pandas(sales()).lazy(), "price", {}, "collect"),
    ],
)
def test_bad_input_is_refused_with_its_cause(features, y, options, message):
    with pytest.raises(InputError, match=message):
        opened(features, y, **options)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_the_filter_that_a_refusal_offers_leaves_out_just_those_rows(bad):
    frame = pd.DataFrame({"x": range(4), "sale price": [1, bad, 3, bad]}, index=list("abcd"))
    with pytest.raises(InputError, match=r"has 2 .*first: row 'b'") as refusal:
        opened(frame, "sale price")
    offered = str(refusal.value).split("filters='")[1].split("'")[0]
    data = read(frame, "sale price", filters=offered, sample_weight=[1, 2, 3, 4])
    assert data.index.tolist() == ["a", "c"]
    assert data.weights.tolist() == [1, 3]


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table])
def test_only_columns_with_a_role_travel_to_the_workers(convert):
    frame = sales().assign(essay=[f"{row:010000}" for row in range(60)])
    source = opened(convert(frame), "price", features=["size"], filters="rooms > 2")
    sent = pickle.dumps(source.for_workers())
    assert len(sent) < 10_000
    assert pickle.loads(sent).read().y.tolist() == frame.price[frame.rooms > 2].tolist()
    assert len(source.column("essay")) == (frame.rooms > 2).sum()


@pytest.mark.parametrize("keyword", ["features", "drop", "groups", "sample_weight", "filters", "csv"])
@pytest.mark.parametrize("value", [2.5, True, len, [["size"]], {"size": 1}, b"size", slice(2), np.array([True, False])])
def test_a_keyword_of_the_wrong_type_is_refused(keyword, value):
    with pytest.raises(InputError):
        opened(sales(), "price", **{keyword: value})


def test_labels_and_groups_in_two_unicode_forms_are_one():
    names = ["Malm\u00f6", "Malmo\u0308", "Lima"]
    data = read(np.eye(3), names, groups=np.array(names))
    assert data.y.tolist() == data.groups.tolist() == ["Malm\u00f6", "Malm\u00f6", "Lima"]
