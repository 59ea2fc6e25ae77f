import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from daskboot.data import dataset
from tests.data.helpers import opened, sales

X = np.random.default_rng(0).integers(0, 3, (40, 4)).astype(float)
Y = np.arange(40.0)
FORMS = [np.array, sparse.csr_array, pd.DataFrame, lambda X: X.astype(object), lambda X: list(map(str, X))]


@pytest.mark.parametrize("form", FORMS)
def test_the_fingerprint_does_not_depend_on_the_blocks(form, monkeypatch):
    whole = opened(form(X), Y).fingerprint()
    monkeypatch.setattr(dataset, "BLOCK_BYTES", 100)
    source = opened(form(X), Y)
    assert len(source.blocks()) > 3
    assert source.fingerprint() == whole


@pytest.mark.parametrize("form", FORMS)
def test_any_change_to_what_is_used_changes_the_fingerprint(form):
    changed = X.copy()
    changed[17, 2] += 1e-6
    sources = [
        opened(form(X), Y),
        opened(form(changed), Y),
        opened(form(X[::-1]), Y[::-1]),
        opened(form(X[:, ::-1]), Y),
        opened(form(X[:-1]), Y[:-1]),
        opened(form(X), Y + (Y == 3)),
        opened(form(X), Y, sample_weight=Y),
        opened(form(X), Y, groups=Y),
    ]
    assert len({source.fingerprint() for source in sources}) == len(sources)


def test_columns_that_are_not_used_do_not_count_but_names_do():
    frame = sales()
    fingerprint = opened(frame, "price", drop="city").fingerprint()
    assert opened(frame.assign(city="x"), "price", drop="city").fingerprint() == fingerprint
    assert opened(frame.rename(columns={"size": "area"}), "price", drop="city").fingerprint() != fingerprint
