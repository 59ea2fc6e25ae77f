"""The method, worked through on a small table."""

import warnings

import numpy as np
import pandas as pd
from rich.console import Console
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor

from daskboot.api.verbs import bias_variance, compare, diagnose
from daskboot.cli.output import console
from daskboot.report import tables, text
from daskboot.results import Decomposition

N_ROWS = 100
FEW_RESAMPLES = 4  # that a reader can follow by hand
ENOUGH_RESAMPLES = 100


def demonstrate() -> None:
    terminal = console()
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(N_ROWS, 5)), columns=["X1", "X2", "X3", "X4", "X5"])
    table["Y"] = 15 + 3 * table.X1 - 2 * table.X2 + table.X3 * table.X4 + rng.normal(size=N_ROWS)
    title = f"1. A table of {N_ROWS} rows, with Y = 15 + 3 X1 − 2 X2 + X3 X4 + noise"
    text.show([tables.rows(title, table.head(3))], terminal)

    resamples = [np.sort(rng.integers(N_ROWS, size=N_ROWS)) for _ in range(FEW_RESAMPLES)]
    tree = DecisionTreeRegressor(random_state=0)
    result = bias_variance(tree, table, "Y", resampling=resamples, return_predictions=True)
    row = result.per_row["n_oob"].eq(FEW_RESAMPLES - 1).idxmax()
    assert result.predictions is not None
    predictions = result.predictions[result.predictions["row"] == row].set_index("resample")["prediction"]
    _show_resamples(terminal, result, row, predictions)
    _show_arithmetic(terminal, result, row, predictions)

    terminal.print(f"\n[bold]4. The same with B = {ENOUGH_RESAMPLES}, for a decision tree and a small neural network")
    network = MLPRegressor(hidden_layer_sizes=(8,), alpha=1, solver="lbfgs", max_iter=60)
    models = {"decision tree": DecisionTreeRegressor(), "neural network": network}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # It stops early on purpose.
        text.show(compare(models, table, "Y", n_resamples=ENOUGH_RESAMPLES)._document(), terminal)

    terminal.print(
        "\n[bold]5. That Bias² includes the noise in Y. `daskboot diagnose` tells them apart, and what would help"
    )
    text.show(diagnose(DecisionTreeRegressor(), table, "Y")._document(), terminal)


def _show_resamples(terminal: Console, result: Decomposition, row: int, predictions: pd.Series) -> None:
    steps = result.per_resample[["n_drawn", "n_oob"]].set_axis(["rows drawn", "out of bag (OOB)"], axis=1)
    steps[f"prediction for row {row}"] = predictions.map("{:.2f}".format).reindex(steps.index, fill_value="(drawn)")
    title = f"2. B = {FEW_RESAMPLES} resamples. A tree is fitted on each, and predicts the rows that were not drawn"
    terminal.print()
    text.show([tables.rows(title, steps)], terminal)


def _show_arithmetic(terminal: Console, result: Decomposition, row: int, predictions: pd.Series) -> None:
    y, mean, bias, variance = result.per_row.loc[row, ["y", "mean_prediction", "bias_squared", "variance"]]
    k = len(predictions)
    values = " + ".join(f"{each:.2f}" for each in predictions)
    squares = " + ".join(f"({each:.2f} − {mean:.2f})²" for each in predictions)
    terminal.print(f"\n[bold]3. Row {row} has Y = {y:.2f}, and {k} predictions")
    terminal.print(f"Mean     = ({values}) / {k} = {mean:.2f}")
    terminal.print(f"Bias²    = ({mean:.2f} − {y:.2f})² = {bias:.2f}")
    terminal.print(f"Variance = ({squares}) / {k} = {variance:.2f}")
    terminal.print(
        f"Over the {result.n_rows_scored} rows that were ever out of bag: "
        f"Bias² {result.bias_squared:.2f}, Variance {result.variance:.2f}."
    )
