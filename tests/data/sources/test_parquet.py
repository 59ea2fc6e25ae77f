import datetime
import pickle
from decimal import Decimal
from itertools import pairwise

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from daskboot.data.open import open_source
from daskboot.data.sources import stored
from daskboot.data.sources.parquet import ParquetTable
from daskboot.errors import InputError
from tests.data.helpers import assert_holds, on_workers, opened, read, sales, write_parts


def untidy(n, seed):
    rng = np.random.default_rng(seed)
    rare = np.arange(n) == rng.integers(n)
    return sales(n, seed).assign(
        floors=pd.Series(rng.integers(9, size=n), dtype="Int64").mask(rare),
        garden=pd.Series(rng.random(n) < 0.5, dtype="boolean").mask(rare),
        kind=pd.Categorical(np.sort(rng.choice(list("abcde"), n))[::-1]),
        sold=pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(rng.integers(99, size=n), "D"),
    )


@pytest.mark.parametrize("seed", range(12))
def test_any_split_into_files_and_row_groups_gives_the_same_rows(tmp_path, monkeypatch, seed):
    rng, frame = np.random.default_rng(seed), untidy(80, seed)
    monkeypatch.setattr(stored, "BLOCK_BYTES", int(rng.choice([300, 2_000, 10**6])))
    cuts = [0, *np.sort(rng.integers(81, size=rng.integers(14))), 80]
    parts = [frame[start:stop] for start, stop in pairwise(cuts)]
    parts = [part.assign(kind=part.kind.cat.remove_unused_categories()) for part in parts]
    write_parts(tmp_path, *parts, row_group_size=int(rng.integers(3, 80)), write_statistics=bool(seed % 3))
    filters = "rooms != 2 or floors is null or garden is null" if seed % 2 else None
    expected = frame[(frame.rooms != 2) | frame.floors.isna()] if filters else frame
    weights = rng.random(80)

    source = pickle.loads(pickle.dumps(opened(tmp_path, "price", filters=filters, sample_weight=weights)))

    assert_holds(source.read(), expected)
    for start, stop in np.sort(rng.integers(len(expected) + 1, size=(4, 2))).tolist():
        data = source.read(start, stop)
        assert_holds(data, expected[start:stop])
        np.testing.assert_array_equal(data.weights, weights[expected.index[start:stop]])
    assert source.fingerprint() == opened(frame, "price", filters=filters, sample_weight=weights).fingerprint()


WRITERS = {
    "pandas": lambda frame, path: frame.to_parquet(path),
    "pandas by year": lambda frame, path: frame.to_parquet(path, partition_cols=["year"]),
    "dask": lambda frame, path: dd.from_pandas(frame, 12).to_parquet(path, write_metadata_file=True),
    "dask by year": lambda frame, path: dd.from_pandas(frame, 3).to_parquet(path, partition_on=["year"]),
    "polars": lambda frame, path: pl.from_pandas(frame).write_parquet(path),
    "polars by year": lambda frame, path: pl.from_pandas(frame).write_parquet(path, partition_by="year"),
    "duckdb": lambda frame, path: duckdb.from_df(frame).write_parquet(str(path)),
    "duckdb by year": lambda frame, path: duckdb.from_df(frame).write_parquet(str(path), partition_by=["year"]),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_each_librarys_files_give_the_frame_back(tmp_path, writer):
    frame = untidy(60, 0)
    WRITERS[writer](frame, tmp_path / "sales")
    if writer.startswith("duckdb"):  # It stores categories as text.
        frame["kind"] = frame.kind.astype(frame.city.dtype)
    data = read(tmp_path / "sales", "price")
    assert sorted(data.X) == sorted(frame.columns.drop("price"))
    X = data.X[frame.columns.drop("price")].astype({"sold": frame.sold.dtype, "city": frame.city.dtype})
    pd.testing.assert_frame_equal(X, frame.drop(columns="price"), check_categorical=False)
    np.testing.assert_array_equal(data.y, frame.price)


def test_a_folder_in_the_manner_of_spark_is_read(tmp_path):
    """What Spark 4 writes: INT96 timestamps, checksums, markers, empty parts, escaped and null keys."""
    moments = [datetime.datetime(9999, 12, 31), datetime.datetime(2024, 1, 2)]
    table = pa.table({"seen": moments, "y": [Decimal("19.99"), Decimal("39.98")]})
    for key in ("a%2Fb c", "São%3Dx", "__HIVE_DEFAULT_PARTITION__"):
        folder = write_parts(tmp_path / f"city={key}", table[:0], table, use_deprecated_int96_timestamps=True)
        (folder / ".part.0.parquet.crc").write_bytes(b"crc")
    (tmp_path / "_SUCCESS").touch()
    write_parts(tmp_path / "_temporary" / "0", table)
    data = read(tmp_path, "y")
    assert data.X.city.fillna("gap").tolist()[::2] == ["São=x", "gap", "a/b c"]
    assert data.X.seen.tolist() == moments * 3
    assert data.y.tolist() == [19.99, 39.98] * 3


def test_duckdbs_types_become_ones_that_models_take(tmp_path):
    duckdb.sql(
        "select 19.99::decimal(9, 2) as d, date '2024-03-01' as day, time '06:00' as t, uuid() as u,"
        "18446744073709551615::ubigint as big, null::int as nothing, 1 as y"
    ).write_parquet(str(tmp_path / "t.parquet"))
    row = read(tmp_path / "t.parquet", "y").X.iloc[0]
    assert row[["d", "day", "t", "big"]].tolist() == [19.99, pd.Timestamp("2024-03-01"), pd.Timedelta("6h"), 2**64 - 1]
    assert len(row["u"]) == 16
    assert pd.isna(row["nothing"])


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(60) ** 2),
        pd.Index([f"h{row}" for row in range(60)], name="house"),
        pd.RangeIndex(100, 220, 2, name="id"),
        pd.MultiIndex.from_product([range(6), list("abcdefghij")], names=["block", None]),
    ],
)
def test_a_stored_index_names_the_rows_and_is_no_feature(tmp_path, index):
    frame = sales().set_axis(index)
    frame.to_parquet(tmp_path / "t.parquet")
    assert_holds(opened(tmp_path / "t.parquet", "price").read(7, 31), frame[7:31])
    if name := index.names[0]:
        groups = read(tmp_path / "t.parquet", "price", groups=name).groups
        assert groups.tolist() == index.get_level_values(0).tolist()


def test_categories_keep_their_order_and_numbered_ones_stay_categories(tmp_path):
    size = pd.Categorical(["S", "L", "S"], ["S", "M", "L"], ordered=True)
    frame = pd.DataFrame({"size": size, "zone": pd.Categorical([30, 10, 30]), "price": [1, 2, 3]})
    assert_holds(read(write_parts(tmp_path, frame[:1], frame[1:]), "price"), frame)


@pytest.mark.parametrize(
    ("keys", "values"),
    [
        (["01234", "99999"], ["01234", "99999"]),
        (["01", "12"], [1, 12]),
        (["1.5", "2"], [1.5, 2.0]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["false", "true"], [False, True]),
        (["2024-01-31", "2024-02-01"], [pd.Timestamp("2024-01-31"), pd.Timestamp("2024-02-01")]),
    ],
)
def test_partition_keys_get_the_type_that_they_spell(tmp_path, keys, values):
    for key in keys:
        write_parts(tmp_path / f"key={key}", {"y": [1]})
    assert repr(read(tmp_path, "y").X.key.tolist()) == repr(values)


def test_whole_decimals_stay_exact(tmp_path):
    ids = pa.array([Decimal(10**17 + 1), None], pa.decimal128(18, 0))
    source = opened(write_parts(tmp_path, {"id": ids[:1], "y": [1]}, {"id": ids[1:], "y": [1]}), "y")
    assert source.read(0, 1).X.id.dtype == "Int64"
    assert source.read().X.id.tolist() == [10**17 + 1, pd.NA]


def test_types_widen_across_files(tmp_path):
    first = {"n": pa.array([1], pa.int32()), "t": pa.array([None]), "k": [True], "y": [1]}
    second = {"y": [2.5], "t": ["a"], "n": [0.5], "k": pa.array([None])}
    source = opened(write_parts(tmp_path, first, second), "y")
    assert source.read(0, 1).X.dtypes.equals(source.read(1, 2).X.dtypes)
    assert source.read().X.to_csv(index=False).split() == ["n,t,k", "1.0,,True", "0.5,a,"]
    assert source.read().y.tolist() == [1, 2.5]


def test_labels_stay_whole_when_the_rows_without_one_are_left_out(tmp_path):
    write_parts(tmp_path, {"x": [1, 2], "y": [1, 0]}, {"x": [3, 4, 5], "y": [1, None, None]})
    with pytest.raises(InputError, match=r"'y' has 2 missing values \(first: row 1 of part.1.parquet\)"):
        opened(tmp_path, "y")
    source = opened(tmp_path, "y", filters="y is not null")
    assert repr(source.survey(True).labels.tolist()) == "[0, 1]"
    assert source.read().y.dtype == np.int64


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"x": [1], "y": [1]}, "'z' is in part.0.parquet but not in part.1.parquet"),
        ({"x": [1], "z": ["a"], "y": [1]}, "'z' is int64 in part.0.parquet but string in part.1.parquet"),
    ],
)
def test_files_that_disagree_are_named_unless_the_column_is_left_out(tmp_path, second, message):
    write_parts(tmp_path, {"x": [1], "z": [1], "y": [1]}, second)
    with pytest.raises(InputError, match=message):
        open_source(tmp_path, "y")
    assert read(tmp_path, "y", drop=["z"]).X.shape == (2, 1)


def test_a_nested_column_is_named(tmp_path):
    write_parts(tmp_path, {"x": [1], "x.a": [2], "place": [{"lat": 1.0}], "y": [1]})
    with pytest.raises(InputError, match="'place' is nested"):
        open_source(tmp_path, "y")
    assert read(tmp_path, "y", drop="place").X.to_dict("list") == {"x": [1], "x.a": [2]}


@pytest.mark.parametrize("damage", [lambda raw: raw[:-20], lambda raw: raw[:4] + bytes(60) + raw[64:]])
def test_a_damaged_file_is_named(tmp_path, damage):
    file = write_parts(tmp_path, sales(), sales()) / "part.1.parquet"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match=r"Cannot read .*part\.1\.parquet"):
        read(tmp_path, "price")


def spoil(file, column, group):
    chunk = pq.read_metadata(file).row_group(group).column(column)
    with open(file, "r+b") as stream:
        stream.seek(chunk.dictionary_page_offset)
        stream.write(bytes(chunk.total_compressed_size))


def test_only_the_needed_columns_row_groups_and_partitions_are_read(tmp_path):
    frame = sales().drop(columns="year")
    file = write_parts(tmp_path / "year=1", frame, row_group_size=20) / "part.0.parquet"
    spoil(file, column=0, group=2)
    spoil(file, column=1, group=0)
    spoil(write_parts(tmp_path / "year=2", {"price": ["text"]}) / "part.0.parquet", column=0, group=0)
    source = opened(tmp_path, "price", features=["size"], filters="year < 2 and city != ''")
    assert_holds(source.read(5, 40), frame[["size", "price"]][5:40])


def test_the_client_reads_no_rows_itself_and_the_source_stays_small(tmp_path, monkeypatch):
    write_parts(tmp_path, *(sales(5_000, seed) for seed in range(3)))
    on_worker = []

    def guarded(method):
        def call(*arguments, **options):
            assert on_worker
            return method(*arguments, **options)

        return call

    def run(function, items):
        on_worker.append(True)
        results = list(map(pickle.loads(pickle.dumps(function)), items))
        on_worker.clear()
        return results

    for name in ("read", "iter_batches"):
        monkeypatch.setattr(pq.ParquetFile, name, guarded(getattr(pq.ParquetFile, name)))
    source = open_source(tmp_path, "price", filters="rooms > 1")
    source.survey(True, run)
    source.fingerprint(run)
    assert len(pickle.dumps(source)) < 10_000


def test_a_few_filtered_rows_are_read_without_the_rest_of_their_block(tmp_path, monkeypatch):
    frame = sales(5_000)
    source = opened(write_parts(tmp_path, frame), "price", filters="rooms > 1")
    table, loaded = source.table, []
    monkeypatch.setattr(table, "load", lambda *asked, load=table.load: loaded.append(asked) or load(*asked))
    assert_holds(source.read(100, 150), frame[frame.rooms > 1][100:150])
    assert all(columns == ["rooms"] or stop - start < 200 for columns, start, stop in loaded)


def test_the_estimate_of_memory_allows_for_text(tmp_path):
    frame = sales(5_000).assign(note=[f"{row:0200}" for row in range(5_000)])
    source = opened(write_parts(tmp_path, frame), "price")
    actual = source.read().X.memory_usage(deep=True).sum()
    assert source.survey(False).n_bytes == pytest.approx(actual, rel=0.2)


def test_an_array_beside_files_must_have_their_length(tmp_path):
    write_parts(tmp_path, sales())
    assert opened(tmp_path, np.arange(60)).read(3, 5).y.tolist() == [3, 4]
    with pytest.raises(InputError, match="60 rows but groups has 2"):
        opened(tmp_path, "price", groups=[1, 2])


@pytest.mark.parametrize("filters", [None, "year != 2020 and year != 2021"])
def test_workers_survey_and_profile_in_one_pass_over_the_used_columns(tmp_path, monkeypatch, filters):
    frame = sales(200).astype({"rooms": "Int64", "city": "category"}).assign(unused="x", sold=lambda f: f.rooms > 2)
    frame.loc[199, ["rooms", "sold"]] = None
    write_parts(tmp_path, frame[:90], frame[90:], row_group_size=30)
    expected = opened(frame, "price", drop="unused", filters=filters)
    monkeypatch.setattr(stored, "BLOCK_BYTES", 2_000)
    monkeypatch.setattr(stored, "_SAMPLED_ROWS", 1)
    source = open_source(tmp_path, "price", drop="unused", filters=filters)
    loads, load = [], ParquetTable.load
    monkeypatch.setattr(ParquetTable, "load", lambda table, *asked: loads.append(asked) or load(table, *asked))
    source.survey(True, on_workers)
    assert source.profile() == expected.profile()
    assert len(source.blocks()) > 1
    assert sum(stop - start for columns, start, stop in loads if "size" in columns) == 200
    assert source.fingerprint(on_workers) == expected.fingerprint()
    assert not any("unused" in columns for columns, _, _ in loads)


@pytest.mark.parametrize("kind", [pa.list_(pa.float32(), 3), pa.list_(pa.float64()), pa.large_list(pa.int8())])
@pytest.mark.parametrize("in_files", [True, False])
def test_lists_of_one_length_become_features(tmp_path, kind, in_files):
    lists = pa.array([[1, 2, 3], [4, None, 6], [7, 8, 9], None], kind)
    table = pa.table({"a": [0, 1, 2, 3], "vector": lists, "z": [3, 2, 1, 0], "y": [1, 2, 3, 4]})
    if in_files:
        write_parts(tmp_path, table[:2], table[2:])
        try:
            pq.read_table(tmp_path)
        except pa.ArrowInvalid:
            pytest.skip("This pyarrow cannot read back a missing list of fixed size.")
    source = opened(tmp_path if in_files else table, "y", filters="a > 0")
    X = source.read().X
    assert list(X) == ["a", "vector_0", "vector_1", "vector_2", "z"]
    np.testing.assert_array_equal(X, [[1, 4, np.nan, 6, 2], [2, 7, 8, 9, 1], [3, np.nan, np.nan, np.nan, 0]])
    assert source.column("vector_2", 1, 2).tolist() == [9]
    assert list(source.notes) == ["vector: lists of 3 numbers, as vector_0 to vector_2"]


@pytest.mark.parametrize("lists", [[[1.0], [1.0, 2.0]], [[1.0], [1.0, 2.0, 3.0]]])
def test_lists_of_different_lengths_are_refused_unless_they_are_left_out(tmp_path, lists):
    write_parts(tmp_path, {"x": [1, 2], "vector": lists, "y": [1, 2]})
    with pytest.raises(InputError, match="lists of different lengths"):
        read(tmp_path, "y")
    assert list(read(tmp_path, "y", drop="vector").X) == ["x"]


def test_workers_hash_unfiltered_rows_as_they_survey_them(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "BLOCK_BYTES", 1_000)
    source = open_source(write_parts(tmp_path, sales()[:25], sales()[25:]), "price")
    source.survey(True, on_workers)
    expected = opened(sales(), "price").fingerprint()
    for file in tmp_path.iterdir():
        file.unlink()
    assert source.fingerprint() == expected


@pytest.mark.parametrize("filters", [None, "rooms > 1"])
def test_a_large_row_group_is_decoded_once_in_small_batches(tmp_path, monkeypatch, filters):
    monkeypatch.setattr(stored, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr("daskboot.data.sources.parquet._BATCH_CELLS", 300)
    frame = sales(6_000)
    source = opened(write_parts(tmp_path, frame, row_group_size=4_000), "price", filters=filters)
    decoded = []

    def counting(self, *arguments, method=pq.ParquetFile.iter_batches, **options):
        for batch in method(self, *arguments, **options):
            decoded.append(len(batch))
            yield batch

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", counting)
    frame = frame.query(filters) if filters else frame
    assert len(source.blocks()) > 10
    for start, stop in source.blocks():
        assert_holds(source.read(start, stop), frame[start:stop])
    assert (sum(decoded), max(decoded) <= 300) == (6_000, True)
    for start, stop in np.sort(np.random.default_rng(0).integers(0, len(frame), (20, 2))).tolist():
        assert_holds(source.read(start, stop), frame[start:stop])
    assert np.array_equal(pickle.loads(pickle.dumps(source)).without_features().read(5, 900).y, frame.price[5:900])
