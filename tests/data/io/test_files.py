import pickle

import pytest

from daskboot.data.io.files import find_files
from daskboot.data.io.storage import absolute, public_name, redact
from daskboot.errors import InputError
from tests.data.helpers import assert_holds, opened, read, sales, write_parts


@pytest.fixture
def tree(tmp_path, monkeypatch):
    for name in ("d/k=2/p.10.pq", "d/k=2/p.9.pq", "d/k=10/p.1.pq", "d/_SUCCESS", "d/.git/x.pq", "[e]/a b.pq"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("rows")
    monkeypatch.chdir(tmp_path)


ALL = ["k=2/p.9.pq", "k=2/p.10.pq", "k=10/p.1.pq"]


@pytest.mark.usefixtures("tree")
@pytest.mark.parametrize(
    ("where", "paths"),
    [
        ("d", ALL),
        ("d/", ALL),
        ("d/*", ALL),
        ("d/**", ALL),
        ("d/**/*.pq", ALL),
        ("d/k=?/*.pq", ALL[:2]),
        ("d/k=2/p.1*", ALL[1:2]),
        ("d/k=2", ["p.9.pq", "p.10.pq"]),
        (["d/k=10/p.1.pq", "d/k=2"], [ALL[2], *ALL[:2]]),
        ("[e]", ["a b.pq"]),
    ],
)
def test_files_are_found_in_the_order_of_their_numbers(where, paths):
    assert find_files(where).paths == paths


@pytest.mark.usefixtures("tree")
@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("d/k=2/p9.pq", "no file or folder d/k=2/p9.pq. Did you mean 'p.9.pq'"),
        ("d/*.csv", "no data files"),
        (["d", "d/k=2"], "given twice"),
        ("nothing://x/y", "Cannot open nothing://x/y"),
    ],
)
def test_a_wrong_place_is_refused(where, message):
    with pytest.raises(InputError, match=message):
        find_files(where)


@pytest.mark.parametrize(
    ("log", "kind"), [("_delta_log/0.json", "Delta"), (".hoodie/x", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")]
)
@pytest.mark.parametrize("where", ["", "t", "t/data/k=1", "t/**/*.parquet", "*/data/*/*", "link"])
def test_a_table_that_keeps_replaced_rows_is_refused_however_it_is_reached(tmp_path, log, kind, where):
    (tmp_path / "t" / log).parent.mkdir(parents=True)
    (tmp_path / "t" / log).touch()
    (tmp_path / "link").symlink_to(write_parts(tmp_path / "t/data/k=1", {"x": [1]}))
    with pytest.raises(InputError, match=kind):
        find_files(tmp_path / where)


def test_a_folder_named_metadata_makes_no_iceberg_table(tmp_path):
    (tmp_path / "metadata").mkdir()
    assert find_files(write_parts(tmp_path / "data", {"x": [1]})).paths == ["part.0.parquet"]


def test_a_file_url_and_a_list_of_files_are_read(tmp_path):
    folder = write_parts(tmp_path / "a b", sales()[:9], sales()[9:])
    assert_holds(read(f"file://{folder}", "price"), sales())
    assert_holds(read(sorted(map(str, folder.iterdir())), sales().price, drop="price"), sales())


def test_a_relative_path_still_works_in_another_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(write_parts(tmp_path, sales()))
    sent = pickle.dumps(opened("part.0.parquet", "price"))
    monkeypatch.chdir("/")
    assert_holds(pickle.loads(sent).read(), sales())


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hush@b/t",
        "s3://key:hu/sh@b/t",
        "s3://key:hu@sh@b/t",
        "s3://b/t?region=x&sig=hush",
        "s3://b/t?X-Amz-Credential=hush&X-Amz-Signature=hush",
        "gs://b/t?AnyNewName=hush",
        "s3://b/t?endpoint_override=key:hush@localhost",
        "https://hush@b/t",
        "https://b/t?hush",
        "https://b/t#token=hush",
        "https:/key:hush@b/t",
        "simplecache::s3://key:hush@b/t",
        "b/t?sv=1&sig=hush",
    ],
)
def test_credentials_in_a_url_are_refused_and_never_shown(url):
    with pytest.raises(InputError, match=r"The URL of \S*b/t holds credentials") as refusal:
        absolute(url)
    assert "hu" not in str(refusal.value) + public_name(url) + redact(f"Got an extra argument ({url})")


@pytest.mark.parametrize(
    "url",
    [
        "s3://b/t?region=x&scheme=http",
        "abfs://box@account/t",
        "gs://anonymous@b/t",
        "hdfs://host:1/a@b",
        "s3://b/k=?/t",
    ],
)
def test_a_url_without_secrets_is_taken_as_it_is(url):
    assert absolute(url) == url
