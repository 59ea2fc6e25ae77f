"""`daskboot submit`: a command that Kubernetes runs unattended."""

import ast
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from daskboot.cli.clusters import PODS, SIZE, chosen, require_extra
from daskboot.cli.errors import BAD_INPUT, tell
from daskboot.cli.options import FLAG, Command, topic, value
from daskboot.errors import ClusterError, InputError
from daskboot.preparation.user_file import MODEL_FILE

NAME = (("--name", "The DaskJob's name. By default a new one.", value("NAME")),)
MAX_FILE_BYTES = 10**6  # what a ConfigMap holds
_PLACES = ("data", "test", "checkpoint", "return_predictions")  # options that name what Pods must reach
_CODE = ("model", "resampling")  # options that may name a Python file
_HOW_TO_MAKE_A_KEY = """The Pods start only once they have a TLS key. To make one, in the job's namespace:
  openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=daskboot -keyout tls.key -out tls.crt
  kubectl create secret tls {secret} --key tls.key --cert tls.crt"""
_WHERE = "Where it runs"
_options = topic(
    _WHERE,
    *SIZE,
    *PODS,
    *NAME,
    ("--detach", "Return as soon as the job has its runner Pod.", FLAG),
    ("--dry-run", "Print the manifest, and create nothing.", FLAG),
)


class _RunByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = not args or args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if named else ["run", *args])


def submitting(*commands: click.Command) -> click.Group:
    """A group with a twin of each command, which takes the same options but for where it runs."""
    group = _RunByDefault(
        "submit",
        help="""Run a command on Kubernetes, unattended, and follow it.

        It takes the options of COMMAND, which is `run` if left out. The result is left in the checkpoint.

        \b
        Example:
          daskboot submit s3://lake/sales --target price --model forest \\
            --checkpoint s3://lake/runs/forest --image team/daskboot:1 --workers 20
        """,
    )
    for command in commands:
        kept = [each for each in command.params if _topic(each) not in (_WHERE, "Other")]
        own = _options(click.Command(None)).params[::-1]
        group.add_command(Command(command.name, params=kept + own, callback=_submit, help=_help_of_twin(command)))
    return group


def _help_of_twin(command: click.Command) -> str:
    """The command's own summary, and its first example with places that a Pod can reach."""
    text = command.help or ""
    arguments = re.findall(rf"daskboot {command.name} \S+ (--.*)", text)[0]
    return f"""{text.splitlines()[0]} It runs on Kubernetes, and needs --checkpoint.

    DATA is one or more URLs of Parquet or CSV data that the Pods can read.

    \b
    Example:
      daskboot submit {command.name} s3://lake/sales {arguments} \\
        --checkpoint s3://lake/runs/first --image team/daskboot:1
    """


def _submit(**given: Any) -> None:
    require_extra("kubernetes")
    from daskboot.cli.destinations import check_destinations
    from daskboot.cluster.key import Key
    from daskboot.cluster.kubernetes.manifests import SCHEDULER_OPTION, PodOptions, as_yaml, literal, manifests

    pod_options = PodOptions.of(**chosen(given, SIZE + PODS + NAME))
    if given["checkpoint"] is None:
        raise InputError("submit leaves its result in a checkpoint. Give --checkpoint, such as s3://bucket/run.")
    _check_method(given)
    check_destinations(given)
    files: dict[str, str] = {}
    places = {name: _each(pod_options.reachable, given[name]) for name in _PLACES}
    code = {name: _each(partial(_packed, files), given[name]) for name in _CODE}
    ctx = click.get_current_context()
    arguments = map(literal, _arguments(ctx, given | places | code))
    runner = ["daskboot", str(ctx.command.name), SCHEDULER_OPTION, *arguments]
    if given["dry_run"]:
        click.echo(as_yaml(manifests(pod_options, runner, files, key=None)), nl=False)
        click.echo(_HOW_TO_MAKE_A_KEY.format(secret=pod_options.tls_secret), err=True)
    else:
        _run(manifests(pod_options, runner, files, Key.new()), str(places["checkpoint"]), given)


def _run(objects: list[dict[str, Any]], checkpoint: str, given: dict[str, Any]) -> None:
    from daskboot.cli.analysis import report_on
    from daskboot.cluster.kubernetes.job import DeployedJob
    from daskboot.cluster.kubernetes.manifests import is_only_in_pods

    out_of_reach = is_only_in_pods(checkpoint)
    if out_of_reach and not given["detach"]:
        _refuse_outputs(checkpoint)
    job = DeployedJob(objects, partial(tell, "Pods"))
    log = f"kubectl logs {job.name}-runner -n {job.namespace}"
    to_see = f"`{log}` will show its result" if out_of_reach else f"`daskboot report {checkpoint}` shows its progress"
    tell(
        "Submitted",
        f"{job.name}. It goes on without this terminal. {to_see}, "
        f"and `kubectl delete daskjob {job.name} -n {job.namespace}` stops it.",
    )
    if given["detach"]:
        return
    ending = job.await_ending()
    if ending.exit_status:
        kind = InputError if ending.exit_status == BAD_INPUT else ClusterError
        raise kind(f"{job.name} failed. {ending.log_tail} See `{log}`.")
    if out_of_reach:
        click.echo("\n".join(job.log()))
    else:
        report_on(checkpoint, given)


def _refuse_outputs(checkpoint: str) -> None:
    """Outputs are made here, from the checkpoint. Without it there is only the summary in the runner's log."""
    for option in _given_options(click.get_current_context()):
        if _topic(option) == "Output":
            raise InputError(
                f"{option.opts[0]} needs the checkpoint, and {checkpoint} is on a volume that only the Pods have. "
                "Mount it at the same path on this machine, or give --checkpoint a URL."
            )


def _check_method(given: dict[str, Any]) -> None:
    """Refuse now what would otherwise be refused only once the Pods have started."""
    from daskboot.api.options import Options

    Options(**{name: given[name] for name in ("n_resamples", "tol", "loss", "engine", "resamples_per_task")})


def _arguments(ctx: click.Context, given: dict[str, Any]) -> Iterator[str]:
    """The call again, for the runner. Outputs are made here, from the checkpoint."""
    for option in _given_options(ctx):
        name = str(option.name)
        if _topic(option) in (_WHERE, "Output", "Other"):
            continue
        if option.is_flag:
            yield option.opts[0] if given[name] else option.secondary_opts[0]
            continue
        values = given[name] if option.multiple else [given[name]]
        for each in values:
            text = ",".join(map(str, each)) if isinstance(each, list) else each
            yield f"{option.opts[0]}={text}"
    yield from given["data"]


def _given_options(ctx: click.Context) -> list[click.Option]:
    options = [each for each in ctx.command.params if isinstance(each, click.Option)]
    return [each for each in options if ctx.get_parameter_source(str(each.name)) is ParameterSource.COMMANDLINE]


def _packed(files: dict[str, str], model: str) -> str:
    """A model or a splitter, as the runner is to name it. A file that it needs is added to `files`."""
    if not (match := MODEL_FILE.fullmatch(model.strip())):
        return model
    path = Path(match[1]).expanduser()
    try:
        text = path.read_text(encoding="utf-8-sig")
        imported = set(_imports(ast.parse(text, path.name)))
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot send {path} to the Pod: {error}") from error
    for module in sorted(imported - {path.stem}):
        if path.with_name(f"{module}.py").exists() or (path.with_name(module) / "__init__.py").exists():
            raise InputError(
                f"{path} imports {module} from beside it, and only the file itself is sent to the Pod. "
                "Put that code in the file, or install it in the image and move it away from the file."
            )
    if not re.fullmatch(r"[\w-][\w.-]*", path.name, re.ASCII) or files.setdefault(path.name, text) != text:
        raise InputError(f"Rename {path}: each model file needs its own name, of letters, digits and ._- only.")
    if sum(len(each.encode()) for each in files.values()) > MAX_FILE_BYTES:
        raise InputError("Model files of more than 1 MB cannot be sent to the Pod. Put the code in the image.")
    return path.name + match.string[match.end(1) :]


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]


def _each(change: Callable[[str], str], given: object) -> object:
    """For an option that was left out, given once or repeated. `--test` may also be a number."""
    if isinstance(given, tuple):
        return tuple(map(change, given))
    return change(given) if isinstance(given, str) else given


def _topic(parameter: click.Parameter) -> str | None:
    return getattr(parameter, "topic", "Other") if isinstance(parameter, click.Option) else None
