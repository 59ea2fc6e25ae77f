import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import daskboot
from daskboot.data.sources import stored
from tests.data.helpers import opened, read, sales, write_parts


def test_long_whole_decimals_are_integers_if_all_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "BLOCK_BYTES", 20)
    kind = pa.decimal128(38, 0)
    first = {"id": pa.array([2**62 + 1], kind), "sum": pa.array([1], kind), "gap": pa.array([1], kind), "y": [0]}
    second = {"id": pa.array([2**62 + 2]), "sum": pa.array([10**30], kind), "gap": pa.array([None], kind), "y": [1]}
    source = opened(write_parts(tmp_path, first, second), "y", groups="id")
    assert source.read().groups.tolist() == [2**62 + 1, 2**62 + 2]
    assert source.read(0, 1).X.dtypes.tolist() == [np.float64, pd.Int64Dtype()]
    assert source.read().X["sum"].tolist() == [1, 1e30]


def test_an_interval_is_the_duration_that_duckdb_gives():
    query = "select *, 1 as y from (values (interval '1 month 2 hours'), (interval '-90 seconds'), (null)) as t(wait)"
    assert read(duckdb.sql(query), "y").X.wait.equals(duckdb.sql(query).df().wait.dt.as_unit("us"))


def test_a_query_of_its_own_is_no_target():
    with pytest.raises(daskboot.InputError, match="y is a query of its own"):
        read(duckdb.sql("select 1 as x"), duckdb.sql("select 2 as y"))


def test_the_long_integers_of_polars_lose_no_digit():
    frame = pl.DataFrame(
        {"x": [1, 2], "key": [2**126, 2**126 + 1], "y": [0, 1]}, dict.fromkeys(["x", "key", "y"], pl.Int128)
    )
    data = read(frame, "y", groups="key")
    assert (data.X.x.tolist(), list(map(int, data.groups))) == ([1, 2], [2**126, 2**126 + 1])


@pytest.mark.parametrize("column", ["city", "label"])
@pytest.mark.parametrize("in_file", [False, True])
def test_text_that_is_stored_as_bytes_gives_the_result_of_text(tmp_path, in_file, column):
    frame = sales().assign(label=lambda frame: np.where(frame.city == "Oslo", "north", "south"))
    raw = frame.assign(**{column: frame[column].map(str.encode).astype(object)})
    found, expected = (
        daskboot.bias_variance("logistic", table, "label", n_resamples=3)
        for table in (write_parts(tmp_path, raw) if in_file else raw, frame)
    )
    assert found.error == pytest.approx(expected.error)
    assert found.by("city").error.tolist() == pytest.approx(expected.by("city").error.tolist())


def test_half_floats_serve_as_features_and_as_segments(tmp_path):
    half = sales().astype({"size": "float16", "price": "float16"})
    found, expected = (
        daskboot.bias_variance("ridge", table, "price", n_resamples=3).by("size", bins=2).error.tolist()
        for table in (write_parts(tmp_path, half), half.astype({"size": "float32", "price": "float32"}))
    )
    assert found == pytest.approx(expected, rel=1e-4)
