# ruff: noqa: F811
import pytest

from tests.data.helpers import read, sales
from tests.servers.gcs import gcs, gcs_server  # noqa: F401

pytestmark = pytest.mark.system


@pytest.mark.parametrize(
    ("where", "years"),
    [
        ("", [2019, 2020, 2021, 2022]),
        ("*", [2019, 2020, 2021, 2022]),
        ("**/*.parquet", [2019, 2020, 2021, 2022]),
        ("*/*/*.parquet", [2019, 2020, 2021, 2022]),
        ("y=202?/*/part.parquet", [2020, 2021, 2022]),
        ("y=202[12]", [2021, 2022]),
    ],
)
def test_a_glob_finds_folders_with_and_without_a_marker_object(gcs, where, years):
    gcs.filesystem.create_dir(f"{gcs.path}/y=2021/batch")
    for year, rows in sales().groupby("year"):
        gcs.put(f"y={year}/batch/part.parquet", rows.to_parquet(index=False))
    assert read(gcs.url(where), "price").y.tolist() == sales().query("year in @years").price.tolist()
