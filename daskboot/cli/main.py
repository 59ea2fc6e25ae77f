"""The commands."""

from typing import Any

import click

from daskboot import __version__
from daskboot.cli import clusters, options
from daskboot.cli.frame import Commands, debug_option
from daskboot.cli.options import topic, value
from daskboot.cli.submit import submitting
from daskboot.errors import InputError

MODEL_HELP = (
    "tree, forest, boosting, linear, ridge, logistic, knn or mlp; an expression such as 'Ridge(alpha=3)'; "
    "or file.py:name."
)
one_model = ("--model -m", MODEL_HELP, value("MODEL", required=True))


def analysis(*own: tuple[str, str, dict[str, Any]]) -> options.Decorator:
    """The argument and options of a command that fits models, after its own."""

    def decorate(command: Any) -> Any:
        command = clusters.supervised(command)
        topics = (topic("Model", *own), options.data, options.method, options.output, clusters.options, options.csv)
        for each in reversed(topics):
            command = each(command)
        return click.argument("data", nargs=-1, required=True)(command)

    return decorate


@click.group(
    cls=Commands,
    params=[debug_option()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="daskboot")
def main() -> None:
    """Bias or variance? Split any model's error by bootstrap.

    DATA is a Parquet file, folder, glob or URL, or a CSV file.

    \b
    Examples:
      daskboot demo
      daskboot run sales.parquet --target price --model tree
      daskboot diagnose sales.parquet --target price --model tree
      daskboot compare sales/ --target price --model ridge --model forest --html page.html
    """


@main.command()
def demo() -> None:
    """Work the method through on 100 made-up rows."""
    from daskboot.cli.demo import demonstrate

    demonstrate()


@main.command()
@analysis(one_model)
def run(model: str, **given: Any) -> None:
    """Split one model's error into bias and variance.

    \b
    Examples:
      daskboot run sales.parquet --target price --model tree
      daskboot run sales/ --target price --model "Ridge(alpha=3)" --tol 0.01 --by region
    """
    from daskboot.cli.analysis import Study, analyse

    analyse([model], lambda models: Study.single(models[model]), given)


@main.command()
@analysis(one_model)
def diagnose(model: str, **given: Any) -> None:
    """Tell noise from bias and variance, and measure what would help.

    \b
    Examples:
      daskboot diagnose sales.parquet --target price --model tree
      daskboot diagnose claims.csv --target n_claims --model boosting --loss poisson --html page.html
    """
    from daskboot.cli.analysis import Study, analyse

    analyse([model], lambda models: Study.diagnosis(models[model]), given)


@main.command()
@analysis(("--model -m", f"Repeat it for each. {MODEL_HELP}", value("MODEL", required=True, multiple=True)))
def compare(model: tuple[str, ...], **given: Any) -> None:
    """Compare several models on the same resamples.

    \b
    Example:
      daskboot compare sales.parquet --target price --model tree --model ridge
    """
    from daskboot.cli.analysis import Study, analyse

    analyse(model, Study.compare, given)


@main.command()
@analysis(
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

    \b
    Examples:
      daskboot sweep sales.parquet --target price --model tree --param max_depth --values 2,4,8,16
      daskboot sweep sales/ -t price -m tree --param max_depth --values 4,8 --param min_samples_leaf --values 1,20
    """
    from daskboot.cli.analysis import Study, analyse
    from daskboot.preparation.expression import parse_values

    if len(set(param)) < len(param) or len(param) != len(values):
        raise InputError("Give each --param once, and one list of --values for each.")
    grid = dict(zip(param, map(parse_values, values), strict=True))
    if len(grid) > 1:
        analyse([model], lambda models: Study.over_grid(models[model], grid), given)
    else:
        analyse([model], lambda models: Study.sweep(models[model], param[0], grid[param[0]]), given)


def sizes(text: str) -> list[int | float]:
    return [options.size(each) for each in text.split(",")]


@main.command("learning-curve")
@analysis(
    one_model,
    (
        "--train-sizes",
        "Shares of the rows, or counts.",
        value("LIST", type=sizes, default="0.1,0.2,0.4,0.7,1.0", show_default=True),
    ),
)
def learning_curve(model: str, train_sizes: list[float], **given: Any) -> None:
    """See whether more rows would help.

    \b
    Example:
      daskboot learning-curve sales.parquet --target price --model tree --plot curve.png
    """
    from daskboot.cli.analysis import Study, analyse

    analyse([model], lambda models: Study.learning_curve(models[model], train_sizes), given)


main.add_command(submitting(run, diagnose, compare, sweep, learning_curve))


@main.command()
@click.argument("checkpoint")
@options.output
def report(checkpoint: str, **given: Any) -> None:
    """Show a finished or running job, or a saved result, without refitting.

    \b
    Example:
      daskboot report runs/tree --html page.html
    """
    from daskboot.cli.analysis import report_on

    report_on(checkpoint, given)
