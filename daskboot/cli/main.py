"""The commands. Each hands its verb to `analysis.py`, which is imported late so that `--help` is quick."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

import daskboot
from daskboot.cli import clusters, options
from daskboot.cli.errors import Commands
from daskboot.cli.options import Given, debug_option, hiding, topic, value
from daskboot.cli.submit import submitting
from daskboot.errors import InputError

DATA_HELP = "DATA is one or more Parquet or CSV files, folders, globs or URLs."
MODEL_HELP = (
    "tree, forest, boosting, linear, ridge, logistic, knn or mlp; an expression such as 'Ridge(alpha=3)'; "
    "or file.py:name."
)
one_model = ("--model -m", MODEL_HELP, value("MODEL", required=True))


def fits_models(*own: tuple[str, str, dict[str, Any]]) -> options.Decorator:
    """Give a command its own options, and then DATA and the options of all commands that fit models."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        command = clusters.supervised(command)
        command.__doc__ = (command.__doc__ or "").replace("{data}", DATA_HELP)
        topics = (topic("Model", *own), options.data, options.method, options.output, clusters.options, options.csv)
        for each in reversed(topics):
            command = each(command)
        return click.argument("data", nargs=-1, required=True)(command)

    return decorate


def _analyse(verb: Callable[..., Any], given: Given) -> None:
    from daskboot.cli.analysis import analyse

    analyse(verb, given)


@click.group(
    cls=Commands,
    params=[debug_option()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(daskboot.__version__, prog_name="daskboot")
def main() -> None:
    """Bias or variance? Split any model's error by bootstrap.

    `daskboot COMMAND --help` lists a command's options.

    \b
    Examples:
      daskboot demo
      daskboot run sales.parquet --target price --model tree
      daskboot diagnose sales.parquet --target price --model tree
      daskboot compare sales/ --target price --model ridge --model forest --html page.html
    """


@main.command()
def demo() -> None:
    """Work the method through on 100 made-up rows.

    \b
    Example:
      daskboot demo
    """
    from daskboot.cli.demo import demonstrate

    demonstrate()


@main.command()
@fits_models(one_model)
def run(model: str, **given: Any) -> None:
    """Split one model's error into bias and variance.

    The model is fitted on many resamples, and predicts the rows that each left out. Variance is how much a row's
    predictions differ. Bias² is how far their mean is from the target, so it includes the noise.

    {data}

    \b
    Examples:
      daskboot run sales.parquet --target price --model tree
      daskboot run sales/ --target price --model "Ridge(alpha=3)" --tol 0.01 --by region
    """
    _analyse(partial(daskboot.bias_variance, model), given)


@hiding("tol", "test", "threshold", "replace", "resampling")
@main.command()
@fits_models(one_model)
def diagnose(model: str, **given: Any) -> None:
    """Tell noise from bias and variance, and measure what would help.

    It is about the model fitted on all rows, or on --max-samples, and gives the gain from tuning, bagging,
    recalibrating, another model and more rows. A classifier must give probabilities, so zero_one is refused.

    {data}

    \b
    Examples:
      daskboot diagnose sales.parquet --target price --model tree
      daskboot diagnose claims.csv --target n_claims --model boosting --loss poisson --html page.html
    """
    _analyse(partial(daskboot.diagnose, model), given)


@main.command()
@fits_models(("--model -m", f"Repeat it for each. {MODEL_HELP}", value("MODEL", required=True, multiple=True)))
def compare(model: tuple[str, ...], **given: Any) -> None:
    """Compare several models on the same resamples.

    It names the best, and those that the data cannot tell from it.

    {data}

    \b
    Example:
      daskboot compare sales.parquet --target price --model tree --model ridge
    """
    if len(set(model)) < len(model):
        raise InputError("The same --model is given twice.")
    _analyse(partial(daskboot.compare, {text: text for text in model}), given)


@main.command()
@fits_models(
    one_model,
    (
        "--param --param-name param",
        "The parameter to vary. Repeat it for a grid.",
        value("NAME", required=True, multiple=True),
    ),
    (
        "--values --param-range values",
        "Its values, such as 2,4,8,None. One list for each --param.",
        value("LIST", required=True, multiple=True),
    ),
)
def sweep(model: str, param: tuple[str, ...], values: tuple[str, ...], **given: Any) -> None:
    """Trace bias against variance along one parameter, or over a grid.

    {data}

    \b
    Examples:
      daskboot sweep sales.parquet --target price --model tree --param max_depth --values 2,4,8,16
      daskboot sweep sales/ -t price -m tree --param max_depth --values 4,8 --param min_samples_leaf --values 1,20
    """
    from daskboot.preparation.expression import parse_values

    if len(set(param)) < len(param) or len(param) != len(values):
        raise InputError("Give each --param once, and one list of --values for each.")
    grid = dict(zip(param, map(parse_values, values), strict=True))
    if len(grid) > 1:
        _analyse(partial(daskboot.sweep, model, param_grid=grid), given)
    else:
        _analyse(partial(daskboot.sweep, model, param_name=param[0], param_range=grid[param[0]]), given)


@hiding("max_samples", "block_length", "resampling")
@main.command("learning-curve")
@fits_models(
    one_model,
    (
        "--train-sizes",
        "How many rows to draw: shares or counts, with commas between.",
        value("LIST", type=options.sizes, default="0.1,0.2,0.4,0.7,1.0", show_default=True),
    ),
)
def learning_curve(model: str, train_sizes: list[float], **given: Any) -> None:
    """See how the error falls as rows are added.

    To project it to more rows than there are, use `daskboot diagnose`.

    {data}

    \b
    Example:
      daskboot learning-curve sales.parquet --target price --model tree --plot curve.png
    """
    _analyse(partial(daskboot.learning_curve, model, train_sizes=train_sizes), given)


main.add_command(submitting(run, diagnose, compare, sweep, learning_curve))


@main.command()
@click.argument("checkpoint")
@options.output
def report(checkpoint: str, **given: Any) -> None:
    """Show a finished or running job, or a saved result, without refitting.

    CHECKPOINT is the folder or URL that was given to --checkpoint or --save. For --by, the run's data is read
    again, and must not have changed.

    \b
    Example:
      daskboot report runs/tree --html page.html
    """
    from daskboot.cli.analysis import report_on

    report_on(checkpoint, given)
