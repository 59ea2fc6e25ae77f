import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import daskboot
from daskboot.api.lazy import computed_together
from daskboot.api.options import Options

N = 600
ORDERS = pd.DataFrame({"number": np.arange(N), "twice": 2.0 * np.arange(N), "depot": np.arange(N) % 31})
DEPOTS = pd.DataFrame({"depot": range(31), "area": np.arange(31.0)})


def merged():
    return dd.from_pandas(ORDERS, 6).merge(dd.from_pandas(DEPOTS, 3), on="depot", broadcast=False)


@pytest.mark.parametrize("shuffled", [merged, lambda: dd.from_pandas(ORDERS, 6).set_index("depot")])
@pytest.mark.parametrize(
    "features", [lambda frame: frame[["number"]], lambda frame: frame.map_partitions(lambda part: part[["number"]])]
)
def test_every_argument_with_a_value_for_each_row_keeps_to_its_rows(shuffled, features):
    frame = shuffled()
    options = Options(
        groups=frame.twice + 1,
        sample_weight=frame.twice + 2,
        resampling=daskboot.Bootstrap(stratify=frame.twice + 3),
        params={"offset": frame.twice + 4, "verbose": False},
        test=(features(frame), frame.twice),
    )
    X, y, options = computed_together(features(frame), frame.twice, options)
    beside = [y, options.groups, options.sample_weight, options.resampling.stratify, options.params["offset"]]
    for added, values in enumerate(beside):
        assert values.tolist() == (2 * X.number + added).tolist()
    assert options.test[1].tolist() == (2 * options.test[0].number).tolist()
    assert options.params["verbose"] is False


def test_a_line_through_merged_rows_has_no_error():
    frame = merged()
    assert daskboot.bias_variance(LinearRegression(), frame[["number"]], frame.twice, n_resamples=3).error < 1e-12


@pytest.mark.parametrize(
    "parted",
    [
        lambda frame: (frame[["number"]].values, frame.twice.values),
        lambda frame: (frame[["number"]], frame.twice.compute()),
        lambda frame: (frame[["number"]].compute(), frame.twice),
        lambda frame: (frame[["number"]], frame.shuffle("number").twice),
    ],
)
def test_arguments_that_cannot_share_their_shuffle_are_refused_until_it_is_persisted(parted):
    with pytest.raises(daskboot.InputError, match=r"X and y do not come of one run.*persist"):
        computed_together(*parted(merged()), Options())


def test_arrays_of_a_persisted_frame_are_taken():
    frame = merged().persist()
    X, y, _ = computed_together(frame[["number"]].values, frame.twice.values, Options())
    assert y.tolist() == (2 * X[:, 0]).tolist()


def test_a_unique_index_shows_that_rows_agree():
    X, y, _ = computed_together(
        dd.from_pandas(ORDERS[::-1], 3, sort=False).set_index("number"), ORDERS.twice, Options()
    )
    assert X.twice.tolist() == y.tolist()


def test_only_a_frame_whose_partitions_stand_alone_is_left_to_the_workers(tmp_path, client):
    ORDERS.to_parquet(tmp_path / "orders.parquet")
    stored = dd.read_parquet(tmp_path)
    X, y, _ = computed_together(stored[["number"]], stored.twice, Options())
    assert isinstance(X, dd.DataFrame)
    assert y.tolist() == ORDERS.twice.tolist()
    with client.as_current():
        for frame in (dd.from_pandas(ORDERS, 3), client.persist(stored)):
            pd.testing.assert_frame_equal(computed_together(frame, "twice", Options())[0], ORDERS)
