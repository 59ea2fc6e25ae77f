"""What all commands share: help by topic, one-line errors and exit statuses."""

import gc
import sys
import warnings
from itertools import groupby
from typing import Any

import click

from daskboot.errors import DaskbootError, InputError

# Exit statuses. The last is the shell's for Ctrl-C.
FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130


class Command(click.Command):
    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.params.append(debug_option())

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        for heading, members in groupby(options, lambda option: getattr(option, "topic", "Other")):
            with formatter.section(heading):
                formatter.write_dl([record for each in members if (record := each.get_help_record(ctx))])


class Commands(click.Group):
    command_class = Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(100_000)  # At the default of 700, collecting takes a tenth of the time of the imports.
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: tell("Warning", message)
                return super().invoke(ctx)
        except KeyboardInterrupt:
            tell("Stopped", "interrupted.")
            sys.exit(INTERRUPTED)
        except click.UsageError as error:
            tell("Error", f"{error.format_message()} See '{(error.ctx or ctx).command_path} --help'.")
            sys.exit(BAD_INPUT)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if ctx.meta.get("debug"):
                raise
            known = isinstance(error, DaskbootError)
            tell("Error", error if known else f"{type(error).__name__}: {error} (--debug shows the traceback)")
            sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)


def debug_option() -> click.Option:
    def note(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
        ctx.meta["debug"] = wanted or ctx.meta.get("debug")

    return click.Option(["--debug"], is_flag=True, expose_value=False, callback=note, help="Show tracebacks.")


def tell(label: str, message: object) -> None:
    """One line on standard error."""
    from daskboot.data.io.storage import redact
    from daskboot.report.words import printable

    click.echo(f"{label}: {printable(' '.join(redact(str(message)).split()))}", err=True)
