import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from daskboot.data.open import open_source


def sales(n=60, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "size": rng.normal(size=n),
            "rooms": rng.integers(1, 6, n),
            "city": rng.choice(["Oslo", "Lima", "Pune"], n),
            "year": np.sort(rng.integers(2019, 2023, n)),
            "price": rng.normal(size=n),
        }
    )


def on_workers(function, items):
    """A stand-in for a cluster's map, to which functions and results travel as copies."""
    return pickle.loads(pickle.dumps(list(map(pickle.loads(pickle.dumps(function)), items))))


def opened(*arguments, **options):
    source = open_source(*arguments, **options)
    source.survey(labels=False)
    return source


def read(*arguments, **options):
    return opened(*arguments, **options).read()


def write_parts(folder, *tables, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for number, table in enumerate(tables):
        if isinstance(table, pd.DataFrame):
            table = pa.Table.from_pandas(table, preserve_index=False)
        pq.write_table(pa.table(table), folder / f"part.{number}.parquet", **options)
    return folder


def assert_holds(data, frame, target="price"):
    pd.testing.assert_frame_equal(data.X, frame.drop(columns=target), check_index_type=False)
    np.testing.assert_array_equal(data.y, frame[target])
    assert data.index.equals(frame.index)
