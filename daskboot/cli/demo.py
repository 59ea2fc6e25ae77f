"""The method, worked through on a small table."""

import warnings

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor

from daskboot.api import bias_variance, compare, diagnose
from daskboot.cli.output import console
from daskboot.report import text
from daskboot.report.diagnosis import text as diagnosis_text

N_ROWS, SHOWN, USEFUL = 100, 4, 100


def demonstrate() -> None:
    rng, terminal = np.random.default_rng(1), console()
    table = pd.DataFrame(rng.normal(size=(N_ROWS, 5)), columns=["X1", "X2", "X3", "X4", "X5"])
    table["Y"] = 15 + 3 * table.X1 - 2 * table.X2 + table.X3 * table.X4 + rng.normal(size=N_ROWS)
    terminal.print(text.rows(f"1. A table of {N_ROWS} rows, with Y = 15 + 3 X1 − 2 X2 + X3 X4 + noise", table.head(3)))

    resamples = [np.sort(rng.integers(N_ROWS, size=N_ROWS)) for _ in range(SHOWN)]
    tree = DecisionTreeRegressor(random_state=0)
    together = bias_variance(tree, table, "Y", resampling=resamples)
    row = together.per_row["n_oob"].eq(SHOWN - 1).idxmax()
    alone = [bias_variance(tree, table, "Y", resampling=[drawn]).per_row.loc[row] for drawn in resamples]
    predictions = [each["mean_prediction"] for each in alone]
    steps = together.per_resample[["n_drawn", "n_oob"]].set_axis(["rows drawn", "out of bag (OOB)"], axis=1)
    steps[f"prediction for row {row}"] = ["(drawn)" if np.isnan(each) else f"{each:.2f}" for each in predictions]
    title = f"2. B = {SHOWN} resamples. A tree is fitted on each, and predicts the rows that were not drawn"
    terminal.print("", text.rows(title, steps), sep="\n")

    y, k, mean, bias, variance = together.per_row.loc[row]
    made = [each for each in predictions if not np.isnan(each)]
    terminal.print(f"\n[bold]3. Row {row} has Y = {y:.2f}, and {k:.0f} predictions")
    terminal.print(f"Mean     = ({' + '.join(f'{each:.2f}' for each in made)}) / {k:.0f} = {mean:.2f}")
    terminal.print(f"Bias²    = ({mean:.2f} − {y:.2f})² = {bias:.2f}")
    squares = " + ".join(f"({each:.2f} − {mean:.2f})²" for each in made)
    terminal.print(f"Variance = ({squares}) / {k:.0f} = {variance:.2f}")
    terminal.print(
        f"Over the {together.n_rows_scored} rows that were ever out of bag: "
        f"Bias² {together.bias_squared:.2f}, Variance {together.variance:.2f}."
    )

    terminal.print(f"\n[bold]4. The same with B = {USEFUL}, for a decision tree and a small neural network")
    network = MLPRegressor(hidden_layer_sizes=(8,), alpha=1, solver="lbfgs", max_iter=60)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # It stops early on purpose.
        result = compare(
            {"decision tree": DecisionTreeRegressor(), "neural network": network}, table, "Y", n_resamples=USEFUL
        )
    terminal.print(text.summary(result.to_dict()))

    terminal.print(
        "\n[bold]5. That Bias² includes the noise in Y. `daskboot diagnose` tells them apart, and what would help"
    )
    terminal.print(diagnosis_text.summary(diagnose(DecisionTreeRegressor(), table, "Y").to_dict()))
