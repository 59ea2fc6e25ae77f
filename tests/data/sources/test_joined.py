import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from daskboot.data.open import open_source
from daskboot.data.sources.joined import JoinedSource
from daskboot.errors import InputError
from tests.data.helpers import assert_holds, sales, write_parts


def joined(train, test):
    source = JoinedSource(train, test)
    source.survey(labels=True)
    return source


@pytest.mark.parametrize(("start", "stop"), [(0, None), (3, 40), (38, 43), (40, 45), (40, 40)])
def test_test_rows_follow_the_others_in_the_same_columns(tmp_path, start, stop):
    frame = sales()
    train = open_source(write_parts(tmp_path, frame[:40]), "price")
    source = joined(train, open_source(frame.iloc[40:, ::-1], "price"))
    assert_holds(source.read(start, stop), frame[start:stop])
    assert source.column("city", start, stop).tolist() == frame.city[start:stop].tolist()
    assert source.blocks() == [(0, 40), (40, 60)]


@pytest.mark.parametrize("dtype", ["category", object])
def test_categories_are_united_and_training_rows_keep_their_codes(dtype):
    train = pd.DataFrame({"c": pd.Categorical(["z", "m"], ["z", "m"]), "n": [1, 2]})
    test = pd.DataFrame({"c": pd.Series(["a", "m"], dtype=dtype), "n": [0.5, 1]})
    source = joined(open_source(train, ["u", "v"]), open_source(test, ["long", "u"]))
    assert source.read(0, 2).X.c.cat.categories.tolist() == ["z", "m", "a"]
    assert source.read().X.c.cat.codes.tolist() == [0, 1, 2, 1]
    assert source.read().X.n.tolist() == [1, 2, 0.5, 1]
    assert source.survey(True).labels.tolist() == ["long", "u", "v"]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_test_rows_get_weight_one_and_groups_of_their_own(form):
    train = open_source(form([[1], [2]]), [1, 2], groups=[7, 7], sample_weight=[2, 3])
    data = joined(train, open_source(form([[0.5], [4]]), [1.5, 2])).read()
    assert sparse.csr_array(data.X).toarray().ravel().tolist() == [1, 2, 0.5, 4]
    assert data.y.tolist() == [1, 2, 1.5, 2]
    assert data.weights.tolist() == [2, 3, 1, 1]
    assert pd.factorize(data.groups)[0].tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (pd.DataFrame({"b": [1]}), [1], "no column 'a'"),
        (pd.DataFrame({"a": ["x"]}), [1], "one type in both"),
        (np.ones((1, 1)), [1], "DataFrame, but the test set is an array"),
        (pd.DataFrame({"a": [1]}), ["x"], "that of the test set"),
        (pd.DataFrame({"a": [1]}), [np.nan], "In the test set: y has 1 missing"),
    ],
)
def test_a_test_set_that_does_not_match_is_refused(X, y, message):
    with pytest.raises(InputError, match=message):
        joined(open_source(pd.DataFrame({"a": [1, 2]}), [1, 2]), open_source(X, y))
