# ruff: noqa: F811
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from daskboot.data.io.files import in_threads
from daskboot.errors import InputError
from tests.data.helpers import assert_holds, opened, read, sales
from tests.servers.s3 import KEY, s3, s3_server  # noqa: F401

pytestmark = pytest.mark.system


def test_a_partitioned_dataset_is_read_and_its_source_holds_no_credential(s3):
    sales().to_parquet(s3.path, filesystem=s3.filesystem, partition_cols=["year"])
    sent = pickle.dumps(opened(s3.url, "price"))
    assert s3.secret.encode() not in sent
    assert KEY.encode() not in sent
    assert_holds(pickle.loads(sent).read(7, 50), sales()[7:50])
    assert read(f"{s3.url}/year=202?/*.parquet", "price").y.tolist() == sales().query("year > 2019").price.tolist()


def test_a_listing_of_more_than_a_thousand_objects_is_whole_and_in_order(s3):
    def write(part):
        pq.write_table(pa.table({"x": [0], "y": [part]}), f"{s3.path}/part.{part}.parquet", filesystem=s3.filesystem)

    in_threads(write, range(1_050))
    assert read(s3.url, "y").y.tolist() == list(range(1_050))


def test_a_csv_file_is_read(s3):
    with s3.filesystem.open_output_stream(f"{s3.path}/a b.csv") as stream:
        stream.write(sales().to_csv(index=False).encode())
    assert_holds(read(f"{s3.url}/a b.csv", "price"), sales())


def test_a_wrong_key_is_named_as_the_cause_and_not_shown(s3, monkeypatch):
    sales().to_parquet(f"{s3.path}/t.parquet", filesystem=s3.filesystem)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
    with pytest.raises(InputError, match=r"ACCESS_DENIED.*credentials") as refusal:
        opened(f"{s3.url}/t.parquet", "price")
    assert "a-wrong-secret" not in str(refusal.value)


@pytest.mark.usefixtures("s3")
@pytest.mark.parametrize("url", ["s3://no-such-bucket", "s3://no-such-bucket/sales"])
def test_a_missing_bucket_is_named(url):
    with pytest.raises(InputError, match=f"no file or folder {url}"):
        opened(url, "price")
