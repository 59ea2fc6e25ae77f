"""The options that several commands share, by topic."""

import re
from collections.abc import Callable
from itertools import groupby
from typing import Any

import click

Decorator = Callable[[Any], Any]
Given = dict[str, Any]  # the values of a command's options, under click's names for them


class Option(click.Option):
    """An option that `--help` lists under a heading."""

    def __init__(self, *args: Any, topic: str, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.topic = topic


class Command(click.Command):
    """A command that takes `--debug`, and whose help lists its options by topic."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.params.append(debug_option())

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        for heading, members in groupby(options, lambda option: getattr(option, "topic", "Other")):
            with formatter.section(heading):
                formatter.write_dl([record for each in members if (record := each.get_help_record(ctx))])


def debug_option() -> click.Option:
    def note(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
        ctx.meta["debug"] = wanted or ctx.meta.get("debug")

    return click.Option(["--debug"], is_flag=True, expose_value=False, callback=note, help="Show tracebacks.")


def topic(heading: str, *options: tuple[str, str, dict[str, Any]]) -> Decorator:
    """A decorator that adds options, each given as its names, its help and its further settings."""

    def decorate(command: Any) -> Any:
        for names, text, settings in reversed(options):
            command = click.option(*names.split(), cls=Option, topic=heading, help=text, **settings)(command)
        return command

    return decorate


def hiding(*names: str) -> Callable[[click.Command], click.Command]:
    """Leave out of a command's help the shared options that its verb refuses. To give one still gets the reason."""

    def hide(command: click.Command) -> click.Command:
        for option in command.params:
            if isinstance(option, click.Option) and option.name in names:
                option.hidden = True
        return command

    return hide


def size(text: str) -> int | float:
    """A count of rows, or a share of them."""
    return int(text) if text.strip().isdigit() else float(text)


def sizes(text: str) -> list[int | float]:
    return [size(each) for each in text.split(",")]


def size_or_location(text: str) -> int | float | str:
    return size(text) if re.fullmatch(r"\d*\.?\d+", text) else text


def value(metavar: str, **settings: Any) -> dict[str, Any]:
    return {"metavar": metavar, **settings}


FLAG = {"is_flag": True}
COLUMNS = value("COLUMNS", multiple=True)

data = topic(
    "Data",
    ("--target -t", "The column to predict. Repeat it for several.", value("COLUMN", multiple=True, required=True)),
    ("--features", "The columns to use, with commas between. By default all others.", COLUMNS),
    ("--drop", "Columns to leave out, with commas between.", COLUMNS),
    ("--filter --filters filters", "The rows to use, such as 'year >= 2020'.", value("CONDITION", multiple=True)),
    ("--groups", "Draw rows with the same value together, as for repeated measures.", value("COLUMN")),
    ("--sample-weight", "Weights for the fit and for the means.", value("COLUMN")),
    (
        "--test",
        "Score these rows in place of the out-of-bag ones. A share or a count, such as 0.2, means the last rows.",
        value("DATA", type=size_or_location),
    ),
    ("--fit-param", "An argument for the model's fit. Repeat it for several.", value("NAME=VALUE", multiple=True)),
    ("--fit-column", "An argument for fit that is a column, drawn with the rows.", value("NAME=COLUMN", multiple=True)),
    (
        "--task",
        "What a short model name is to do. By default the loss or the target decides.",
        {"type": click.Choice(["regression", "classification"])},
    ),
)

csv = topic(
    "CSV files",
    ("--sep", "The separator, such as ';' or tab. By default the file shows it.", value("CHAR")),
    ("--decimal", "The decimal mark. By default the file shows it.", value("CHAR")),
    ("--skip-rows", "How many lines stand above the header.", value("N", type=int)),
    ("--encoding", "The encoding, such as cp1252. By default UTF-8.", value("NAME")),
    ("--missing", "A further mark of a missing value. Repeat it for several.", value("TEXT", multiple=True)),
    ("--text", "Columns to read as text, though they look like numbers.", COLUMNS),
)

method = topic(
    "Method",
    ("--n-resamples -n", "How many resamples: 200, or fewer where enough, by default.", value("B", type=int)),
    (
        "--tol",
        "Stop once more resamples would move no term by this share of the error, such as 0.01. "
        "The cap is then -n, or 10,000.",
        value("SHARE", type=float),
    ),
    (
        "--loss",
        "squared_error, absolute_error or pinball:0.9 for numbers; zero_one, brier or log_loss for classes; poisson, "
        "gamma or tweedie:1.5 for counts and amounts. By default the first that suits the model and the command.",
        value("NAME", default="auto"),
    ),
    (
        "--scoring",
        "Also give scikit-learn scores, such as roc_auc, with commas between.",
        value("NAMES", multiple=True),
    ),
    (
        "--predictions --return-predictions return_predictions",
        "Write every prediction to this new folder, as Parquet.",
        value("FOLDER"),
    ),
    (
        "--seed --random-state random_state",
        "The same seed draws the same resamples. By default 0.",
        value("S", type=int, default=0),
    ),
    (
        "--max-samples",
        "How many rows to draw: a count or a share. By default as many as there are.",
        value("SIZE", type=size),
    ),
    ("--replace/--no-replace", "Whether a row can be drawn twice. By default it can.", {"default": True}),
    ("--stratify", "Keep the shares of the classes in every resample.", FLAG),
    ("--stratify-by", "Keep the shares of this column's values in every resample.", value("COLUMN")),
    (
        "--resampling",
        "A splitter in place of the bootstrap, such as 'RepeatedKFold()' or file.py:name.",
        value("SPLITTER"),
    ),
    ("--block-length", "Draw runs of this many rows, for ordered data.", value("ROWS", type=int)),
    ("--time", "Judge forecasts: roll an origin through this column's last periods.", value("COLUMN")),
    ("--horizon", "With --time: how many periods each origin predicts. By default 1.", value("N", type=int)),
    ("--n-origins", "With --time: how many origins. By default up to 12.", value("N", type=int)),
    ("--series", "With --time: the columns that tell a panel's series apart.", COLUMNS),
    ("--season", "With --time: the naive forecast looks back so many periods. By default 1.", value("N", type=int)),
    (
        "--engine",
        "auto uses a fast engine where there is one, refit the model's own fit. An engine's name insists on it.",
        value("NAME", default="auto"),
    ),
    ("--checkpoint", "Save progress in this folder or URL, and resume from it.", value("FOLDER")),
    (
        "--resamples-per-task",
        "How many resamples one Dask task takes. By default they fill half a second.",
        value("N", type=int),
    ),
    ("--progress/--no-progress", "Whether to show a bar. By default there is one on a terminal.", {"default": None}),
)

output = topic(
    "Output",
    ("--json as_json", "Print the figures as JSON, and nothing else.", FLAG),
    ("--verbose -v", "Also say why each engine was chosen, and give Domingos's terms.", FLAG),
    ("--by", "Also give the terms per value of a column, and the hardest rows.", value("COLUMN", multiple=True)),
    ("--bins", "Cut a numeric --by column into this many ranges.", value("N", type=int)),
    ("--highest", "List the rows with the highest bias and variance.", value("N", type=click.IntRange(1))),
    ("--per-row", "Write each row's terms to a Parquet file.", value("FILE")),
    ("--plot", "Draw the result to a PNG, SVG or PDF file.", value("FILE")),
    ("--html", "Write one self-contained page.", value("FILE")),
    ("--title", "The title of the page.", value("TEXT")),
    ("--threshold", "With --predictions: count the decisions that flip at this value.", value("VALUE", type=float)),
    ("--save", "Store the result for `daskboot report`.", value("FOLDER")),
)
