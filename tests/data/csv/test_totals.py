import numpy as np
import pandas as pd
import pytest

from daskboot.errors import InputError
from tests.data.helpers import read

RNG = np.random.default_rng(0)
SHOPS = pd.DataFrame({"units": RNG.integers(1, 50, 500), "margin": RNG.normal(size=500).round(3), "y": RNG.random(500)})


def rows_read(tmp_path, *parts, **options):
    """Each part is rows of data, or a Series that sums some up."""
    parts = [part.assign(shop="s") if part.ndim == 2 else part.to_frame().T.assign(shop="合計") for part in parts]
    pd.concat(parts).to_csv(tmp_path / "t.csv", index=False)
    return len(read(tmp_path / "t.csv", "y", **options).y)


@pytest.mark.parametrize(
    "parts",
    [
        [SHOPS, SHOPS.sum()],
        [SHOPS, SHOPS.sum().round(2)],
        [SHOPS, SHOPS.mean()],
        [SHOPS, SHOPS[["y"]].sum()],
        [SHOPS, SHOPS.agg({"units": "sum", "margin": "mean", "y": "mean"})],
        [SHOPS, SHOPS.sum(), SHOPS.mean()],
        [SHOPS, SHOPS.min(), SHOPS.max(), SHOPS.sum()],
        [SHOPS.sum(), SHOPS],
        [SHOPS[:40], SHOPS[:40].sum(), SHOPS[40:], SHOPS[40:].sum()],
        [SHOPS[:250], SHOPS[:250].sum(), SHOPS[250:], SHOPS[250:].sum(), SHOPS.sum()],
    ],
)
def test_rows_of_totals_are_refused_unless_the_filter_leaves_them_out(tmp_path, parts):
    with pytest.raises(InputError, match="holds totals"):
        rows_read(tmp_path, *parts)
    assert rows_read(tmp_path, *parts, filters="shop == 's'") == 500


def test_a_count_of_ones_is_a_total(tmp_path):
    flags = (SHOPS > 0.5).astype(int)
    with pytest.raises(InputError, match=r"data row 500 of t\.csv holds totals"):
        rows_read(tmp_path, flags, flags.sum())


def test_a_word_makes_no_totals(tmp_path):
    (tmp_path / "t.csv").write_text("brand,y\nShell,3\nEsso,5\nAral,4\nAvia,2\nTotal,4\n")
    assert len(read(tmp_path / "t.csv", "y").y) == 5


@pytest.mark.parametrize(
    "values",
    [
        [[2**row, 2**row] for row in range(30)],
        [[row, 2 * row] for row in (1, 2, 3, 5, 6, 7, 4)],
        [[-1, -1], [1, -1], [-1, 1], [1, 1], [0, 0], [0, 0]],
        *(RNG.normal(size=(30, 2)).round(1) for _ in range(10)),
        *(RNG.poisson(1, size=(12, 2)) for _ in range(10)),
    ],
)
def test_data_that_happens_to_add_up_is_read(tmp_path, values):
    assert rows_read(tmp_path, pd.DataFrame(values, columns=["x", "y"])) == len(values)
