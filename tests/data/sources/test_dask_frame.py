import pickle

import dask.dataframe as dd
import pandas as pd
import pytest

from daskboot.errors import InputError
from tests.data.helpers import opened, sales, write_parts


def assert_same(data, frame):
    assert data.X.astype(object).equals(frame.drop(columns="price").astype(object))
    assert data.y.tolist() == frame.price.tolist()


def in_thirds(frame):
    return dd.from_map(lambda start: frame[start : start + 20], [0, 20, 40], meta=frame[:0])


def test_partitions_are_computed_where_they_are_read(tmp_path):
    frame = sales(6_000)
    lazy = dd.read_parquet(write_parts(tmp_path, frame[:100], frame[100:4_000], frame[4_000:]))
    lazy = lazy[lazy.rooms > 1].assign(area=lazy["size"] * 2)
    source = opened(lazy, "price", filters="city != 'Oslo'")
    sent, expected = pickle.dumps(source), lazy.compute().query("city != 'Oslo'")
    assert not source.in_memory
    assert len(sent) < 20_000
    assert_same(pickle.loads(sent).read(30, 3_000), expected.iloc[30:3_000])


def test_unknown_categories_are_the_same_in_every_range():
    frame = sales().sort_values("city", ignore_index=True)
    source = opened(in_thirds(frame).astype({"city": "category"}), "price")
    assert source.read(0, 2).X.city.cat.categories.tolist() == ["Lima", "Oslo", "Pune"]
    assert source.read().X.city.dtype == "category"
    assert_same(source.read(), frame)


def test_a_partition_that_belies_the_declared_dtype_is_not_rounded():
    parts = [pd.DataFrame({"x": [1], "price": [1]}), pd.DataFrame({"x": [0.5], "price": [2.5]})]
    source = opened(dd.from_map(lambda at: parts[at], [0, 1], meta=parts[0], enforce_metadata=False), "price")
    assert source.read(0, 1).X.x.dtype == float
    assert source.read().X.x.tolist() == [1, 0.5]


def test_a_frame_whose_files_have_changed_is_refused(tmp_path):
    source = opened(dd.read_parquet(write_parts(tmp_path, sales())), "price", drop="city")
    write_parts(tmp_path, sales()[::-1])
    with pytest.raises(InputError, match="other rows than at first"):
        source.column("city")


def test_a_missing_target_is_placed_in_its_partition():
    frame = sales().assign(price=lambda frame: frame.price.mask(frame.index == 45))
    with pytest.raises(InputError, match="first: row 5 of partition 2"):
        opened(in_thirds(frame), "price")
