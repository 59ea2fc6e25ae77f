import json
import os

import dask.dataframe as dd
import pandas as pd
import pytest

from daskboot.errors import InputError
from tests.data.helpers import opened, read, sales


def write(folder, **rows):
    """A file of one row under each name."""
    folder.mkdir(exist_ok=True)
    for name, y in rows.items():
        pd.DataFrame({"x": [0], "y": [y]}).to_parquet(folder / f"{name}.parquet".replace("_", "-"))


@pytest.mark.parametrize("where", ["", "**/*.parquet", "k=1"])
def test_only_what_databricks_committed_and_kept_is_read(tmp_path, where):
    folder = tmp_path / "k=1"
    write(folder, a_tid_1_old=1, b_tid_2_new=2, c_tid_2_retry=3, d_tid_3_failed=4, e_tid_4_cleaned=5, other=6)
    record = {"added": ["b-tid-2-new.parquet"], "removed": ["a-tid-1-old.parquet"]}
    (folder / "_committed_2").write_text(json.dumps(record))
    (folder / "_started_3").touch()
    source = opened(tmp_path / where, "y")
    assert source.read().y.tolist() == [2, 5, 6]
    assert source.notes == ["passed over 3 file(s) that Databricks replaced or did not commit"]


def test_only_the_finished_batches_of_a_spark_stream_are_read(tmp_path):
    write(tmp_path, a=1, b=2, c=3)
    (tmp_path / "_spark_metadata").mkdir()
    for log, name in (("9.compact", "a"), ("10", "c"), (".11.tmp", "b")):
        action = {"path": f"s3a://elsewhere/{name}.parquet", "action": "add"}
        (tmp_path / "_spark_metadata" / log).write_text(f"v1\n{json.dumps(action)}")
    assert read(tmp_path, "y").y.tolist() == [1, 3]
    assert read(tmp_path / "b.parquet", "y").y.tolist() == [2]


@pytest.mark.parametrize("partition_on", [None, ["year"]])
def test_parts_that_dask_no_longer_lists_are_not_read(tmp_path, partition_on):
    for n_parts in (5, 2):
        dd.from_pandas(sales(), n_parts).to_parquet(tmp_path, write_metadata_file=True, partition_on=partition_on)
    assert sorted(read(tmp_path, "price").y) == sorted(sales().price)


def test_a_file_that_came_after_the_record_is_neither_read_nor_dropped(tmp_path):
    dd.from_pandas(sales(), 2).to_parquet(tmp_path, write_metadata_file=True)
    os.utime(tmp_path / "_metadata", (0, 0))
    sales().to_parquet(tmp_path / "added.parquet")
    with pytest.raises(InputError, match=r"added\.parquet is newer than .*_metadata"):
        read(tmp_path, "price")
    write(tmp_path / "apart", a=1, b=2)
    assert read(tmp_path / "apart", "y").y.tolist() == [1, 2]


@pytest.mark.parametrize("content", ["{", "[]", "{}"])
def test_a_damaged_record_is_refused(tmp_path, content):
    write(tmp_path, a_tid_1_x=1)
    (tmp_path / "_committed_1").write_text(content)
    with pytest.raises(InputError, match="record of its files may be damaged"):
        read(tmp_path, "y")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_of_no_bytes_is_passed_over_with_a_note(tmp_path, suffix):
    (tmp_path / f"0.{suffix}").touch()
    with pytest.raises(InputError, match="only files of no bytes"):
        read(tmp_path, "price")
    getattr(sales(), f"to_{suffix}")(tmp_path / f"1.{suffix}")
    source = opened(tmp_path, "price")
    assert (len(source.read().y), source.notes) == (60, ["passed over 1 file(s) of no bytes"])
