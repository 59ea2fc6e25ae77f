import numpy as np
import pandas as pd


def table(n_rows=700, n_classes=0, seed=0):
    """Columns with many values, few, a heap on one, telling gaps, a rare gap, one value and gaps, and a twin."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 7))
    y = X[:, 0] + X[:, 1] * X[:, 2] + X[:, 3] + (X[:, 5] > 0) + rng.normal(size=n_rows)
    X[:, 1], X[:, 2], X[:, 6] = X[:, 1].round(), X[:, 2].clip(min=-0.5), X[:, 0]
    X[np.abs(X[:, 3]) > 1, 3], X[:2, 4], X[:, 5] = np.nan, np.nan, np.where(X[:, 5] > 0, np.nan, 1)
    return X, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def with_categories(n_rows=700, n_classes=0):
    """Columns with two categories, three and gaps, a long tail, and an order, whose codes are not alphabetical."""
    X, y = table(n_rows, n_classes)
    rng = np.random.default_rng(1)
    tail = rng.geometric(0.15, n_rows) + 2 * (y > np.median(y))
    columns = {
        "two": np.where(X[:, 0] + rng.normal(size=n_rows) > 0, "yes", "no"),
        "three": np.where(np.isnan(X[:, 3]), None, np.array(["c", "a", "b"])[(tail + y.astype(int)) % 3]),
        "tail": np.where(rng.random(n_rows) < 0.05, None, tail.astype(str)),
    }
    frame = pd.DataFrame(X[:, :3], columns=["a", "b", "c"])
    for name, values in columns.items():
        frame[name] = pd.Categorical(values, categories=pd.Series(values).dropna().unique())
    return frame.assign(rank=pd.qcut(X[:, 0] + rng.normal(size=n_rows), 6, labels=list("fedcba"))), y
