"""`help()` and `--help` explain every public name, keyword and option, with an example that works."""

import ast
import doctest
import inspect
import re
import shlex
from functools import cached_property

import click
import pytest
from click.testing import CliRunner

import daskboot
from daskboot.cli.main import main
from daskboot.results.names import Domingos, Terms

RESULTS = (daskboot.Decomposition, daskboot.Comparison, daskboot.Diagnosis)


def public_objects():
    """The package, each name in `__all__`, and each method and property of a result."""
    found = {"daskboot": daskboot} | {name: getattr(daskboot, name) for name in daskboot.__all__}
    for result in RESULTS:
        for name in dir(result):
            member = inspect.getattr_static(result, name)
            if not name.startswith("_") and not any(member is each for each in found.values()):
                found[f"{result.__name__}.{name}"] = member
    return found


PUBLIC = public_objects()
TWINS = {f"submit {name}": twin for name, twin in main.commands["submit"].commands.items()}
COMMANDS = {"": main, **main.commands, **TWINS}


def sections(thing):
    """Its own docstring, by heading. What precedes the first heading is under "Summary"."""
    summary, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(thing.__doc__ or ""), flags=re.M)
    return {"Summary": summary, **dict(zip(rest[::2], rest[1::2], strict=True))}


def explained(thing, *headings):
    """The names that have a paragraph under one of the headings."""
    text = "".join(sections(thing).get(heading, "") for heading in headings)
    return {name for names in re.findall(r"^(\w[\w, ]*?)(?: : .*)?\n +\S", text, re.M) for name in names.split(", ")}


def is_called_by_users(thing):
    if inspect.isclass(thing):
        return thing not in RESULTS and not issubclass(thing, Exception)
    return callable(thing) and not isinstance(thing, cached_property)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_a_summary_an_example_and_each_argument_explained(name):
    thing = PUBLIC[name]
    found = sections(thing)
    assert found["Summary"].strip()
    assert ">>> import daskboot" in found.get("Examples", "")
    if is_called_by_users(thing):
        signature = inspect.signature(thing)
        assert explained(thing, "Parameters", "Other Parameters") == set(signature.parameters) - {"self"}
        assert ("Returns" in found) == (signature.return_annotation is not None)


@pytest.mark.parametrize("result", [*RESULTS, Terms, Domingos])
def test_every_attribute_of_a_result_is_explained(result):
    nodes = ast.walk(ast.parse(inspect.getsource(result)))
    assigned = {node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)}
    attributes = {name for name in (*assigned, *inspect.get_annotations(result)) if not name.startswith("_")}
    assert explained(result, "Attributes") == attributes != set()


@pytest.mark.system
@pytest.mark.parametrize("name", PUBLIC)
def test_an_example_runs_by_itself_and_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.cleandoc(PUBLIC[name].__doc__), {}, name, None, None)
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_explains_each_argument_and_option_and_has_examples_that_parse(name):
    command = COMMANDS[name]
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            assert parameter.help.endswith(".")
        else:
            assert f"{parameter.human_readable_name} is " in command.help
    examples = re.findall(r"^ +daskboot (.*)", command.help.replace("\\\n", ""), re.M)
    assert examples
    for example in examples:
        assert example.startswith(name)
        words = shlex.split(example)
        called = next(each for each in (" ".join(words[:2]), words[0]) if each in COMMANDS)
        COMMANDS[called].make_context(called, words[len(called.split()) :])


@pytest.mark.parametrize(
    ("command", "option"),
    [
        *(("diagnose", option) for option in ("--tol 0.1", "--test 0.2", "--threshold 1")),
        *(("diagnose", option) for option in ("--no-replace", "--resampling KFold()")),
        *(("learning-curve", option) for option in ("--max-samples 0.5", "--block-length 2", "--resampling KFold()")),
    ],
)
def test_help_leaves_out_an_option_that_the_command_refuses(command, option, tmp_path):
    data = tmp_path / "data.csv"
    data.write_text("x,y\n" + "".join(f"{x % 7 / 2},{x / 4}\n" for x in range(40)))
    refusal = CliRunner().invoke(main, [command, str(data), "-t", "y", "-m", "Ridge()", *option.split()])
    assert (refusal.exit_code, "No such option" in refusal.stderr) == (2, False)
    assert option.split()[0] not in CliRunner().invoke(main, [command, "-h"]).stdout.replace(",", " ").split()
