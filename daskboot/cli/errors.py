"""Errors and warnings as one line each, and the exit statuses."""

import gc
import sys
import warnings
from typing import Any

import click

from daskboot.cli.options import Command
from daskboot.errors import DaskbootError, InputError

# Exit statuses. The last is the shell's for Ctrl-C.
FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130


class Commands(click.Group):
    """The group of all commands. It reports whatever they raise."""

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


def tell(label: str, message: object) -> None:
    """One line on standard error."""
    from daskboot.data.io.storage import redact
    from daskboot.report.words import printable

    click.echo(f"{label}: {printable(' '.join(redact(str(message)).split()))}", err=True)
