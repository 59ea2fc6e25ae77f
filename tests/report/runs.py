"""Small runs of every shape that a report must cope with. conftest.py makes them."""

import numpy as np
import pandas as pd

QUICK = {"engine": "refit", "n_resamples": 12}
HOSTILE = [
    '<script>console.error(1)</script><img src="x.png">',
    "[bold red]a[/] {{ 7 * 7 }} $x^$",
    r"cost in $ or $\bad",
    "\x1b[2J\nwiped",
]
ORDINARY = ["single", "classes", "risk", "compare", "long names", "hostile", "sweep", "curve"]
ODD = ["one resample", "one resample each", "no error", "outputs", "test set", "tol"]


def table(n=100):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, n))
    columns = {"a": a, "b": b, "shop": rng.choice(["north", "south", None], n), "age": rng.integers(18, 90, n)}
    return pd.DataFrame({**columns, "y": a + a * b + rng.normal(size=n) / 2})
