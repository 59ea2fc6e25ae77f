"""Models written as text, such as "make_pipeline(StandardScaler(), SVR(C=10))".

The text is parsed and never evaluated. It can hold literals, and call estimators and pipeline builders.
"""

import ast
import inspect
import math
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module

from sklearn.base import is_classifier, is_regressor
from sklearn.utils import all_estimators

from daskboot.errors import InputError, suggest
from daskboot.models.estimator import Estimator
from daskboot.preparation.short_names import SHORT_NAMES, Task
from daskboot.preparation.user_file import MODEL_FILE, load_model

MAX_LENGTH = 10_000
_QUOTED = 80  # characters of the user's text in a message

_BOOSTERS = {
    **dict.fromkeys(("XGBRegressor", "XGBClassifier", "XGBRFRegressor", "XGBRFClassifier"), "xgboost"),
    **dict.fromkeys(("LGBMRegressor", "LGBMClassifier"), "lightgbm"),
}
_BUILDERS = {
    **dict.fromkeys(("make_pipeline", "make_union"), "sklearn.pipeline"),
    **dict.fromkeys(("make_column_transformer", "make_column_selector"), "sklearn.compose"),
}
_PACKAGES = ("sklearn", "xgboost", "xgb", "lightgbm", "lgb")  # may stand before a name
_CONSTANTS = {"none": None, "true": True, "false": False, "inf": math.inf, "nan": math.nan}


def written_model(text: str, task: Task | None = None) -> Estimator:
    """The model of an expression, or of file.py:name."""
    file = MODEL_FILE.fullmatch(text)
    model = load_model(file[1], file[2] or "model") if file else parse_model(text)
    try:
        usable = hasattr(model, "fit") and hasattr(model, "predict")
    except (IndexError, TypeError, ValueError, KeyError):  # a Pipeline whose steps are no list of pairs
        usable = False
    if not usable:
        raise InputError(f"{text[:80]} is no model: it must end in a regressor or a classifier.")
    is_other = is_classifier if task == "regression" else is_regressor
    if task and hasattr(model, "__sklearn_tags__") and is_other(model):
        raise InputError(f"{text[:80]} is not a model for {task}. Choose another, or leave the task out.")
    return model  # type: ignore[return-value]


def parse_model(text: str) -> object:
    """The object that an expression describes. A class's name alone means its defaults."""
    text = text.strip()
    tree = _parse(text, text)
    if isinstance(tree, ast.Name | ast.Attribute):
        tree = ast.copy_location(ast.Call(tree, [], []), tree)
    return _ExpressionReader(text, bare_words=False).value(tree)


def parse_value(text: str) -> object:
    """A literal, or an object such as "KFold(5)". A bare word is text."""
    text = text.strip()
    return _ExpressionReader(text, bare_words=True).value(_parse(text, text))


def parse_values(text: str) -> list[object]:
    """Values separated by commas, as in "2,4,None" or "(32,),(32,32)". A bare word is text."""
    listed = f"[{text.strip()}]"
    values = _ExpressionReader(listed, bare_words=True).value(_parse(listed, text))
    if not isinstance(values, list) or not values:
        raise InputError(f"There are no values in {text[:_QUOTED]!r}. Separate them with commas, as in 2,4,8.")
    has_own_brackets = len(values) == 1 and isinstance(values[0], list) and values[0]
    return values[0] if has_own_brackets else values


def _find_estimator(name: str) -> Callable[..., object]:
    """The estimator class, splitter or builder of that name."""
    if name.endswith(("KFold", "Split")) or name.startswith("Leave"):  # scikit-learn's splitters
        from sklearn import model_selection

        if isinstance(splitter := getattr(model_selection, name, None), type):
            return splitter
    if module := _BOOSTERS.get(name) or _BUILDERS.get(name):
        try:
            return getattr(import_module(module), name)
        except ImportError as error:
            raise InputError(f"{name} cannot be imported from {module}. Install it: pip install {module}") from error
    if name in _estimators():
        return _estimators()[name]
    raise InputError(
        f"{name[:_QUOTED]!r} is no estimator of scikit-learn, XGBoost or LightGBM. "
        f"{suggest(name[:_QUOTED], [*SHORT_NAMES, *_estimators(), *_BOOSTERS, *_BUILDERS])} "
        "For an object of your own, give file.py:name."
    )


@cache
def _estimators() -> dict[str, type]:
    return dict(all_estimators())


def _parse(source: str, given: str) -> ast.expr:
    if len(source) > MAX_LENGTH:
        raise InputError(f"The expression is longer than {MAX_LENGTH:,} characters. Give file.py:name.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else "it is too deep, or not plain text"
        raise InputError(
            f"Cannot read {given[:_QUOTED]!r}: {cause}. Write it as in Python, such as \"SVR(C=3, kernel='rbf')\"."
        ) from error


class _ExpressionReader:
    def __init__(self, text: str, bare_words: bool) -> None:
        self.text = text
        self.bare_words = bare_words

    def value(self, node: ast.expr | None) -> object:
        match node:
            case ast.Constant(value=None | bool() | int() | float() | str() as constant):
                return constant
            case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=ast.Constant() | ast.Name() as operand):
                if isinstance(number := self.value(operand), int | float):
                    return -number if isinstance(node.op, ast.USub) else number
            case ast.Name(id=word) if word.lower() in _CONSTANTS:
                return _CONSTANTS[word.lower()]
            case ast.Name(id=word) if self.bare_words:
                return word
            case ast.Name(id=word):
                raise InputError(
                    f"Cannot read {word[:_QUOTED]}. Write {word[:_QUOTED]!r} for text, or add () to call it."
                )
            case ast.List(elts=items):
                return [self.value(item) for item in items]
            case ast.Tuple(elts=items):
                return tuple(self.value(item) for item in items)
            case ast.Dict(keys=keys, values=values) if all(isinstance(key, ast.Constant) for key in keys):
                return {self.value(key): self.value(value) for key, value in zip(keys, values, strict=True)}
            case ast.Call():
                return self.call(node)
        raise self.refusal(node)

    def call(self, node: ast.Call) -> object:
        name = self.name(node.func)
        make = _find_estimator(name)
        arguments = [self.value(argument) for argument in node.args]
        keywords = {keyword.arg: self.value(keyword.value) for keyword in node.keywords if keyword.arg}
        if len(keywords) < len(node.keywords):
            raise InputError(f"Give each parameter of {name} once, by its name.")
        parameters = inspect.signature(make).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            for unknown in keywords.keys() - parameters:
                raise InputError(f"{name} has no parameter {unknown!r}. {suggest(unknown, parameters)}")
        try:
            return make(*arguments, **keywords)
        except Exception as error:  # Whatever a constructor raises, its arguments are the cause.
            raise InputError(f"Cannot make {name}: {error}. Check its arguments.") from error

    def name(self, node: ast.expr) -> str:
        if isinstance(node, ast.Name):
            return node.id
        root = node
        while isinstance(root, ast.Attribute):
            root = root.value
        if isinstance(node, ast.Attribute) and isinstance(root, ast.Name) and root.id in _PACKAGES:
            return node.attr
        raise self.refusal(node)

    def refusal(self, node: ast.expr | None) -> InputError:
        part = (node and ast.get_source_segment(self.text, node)) or self.text
        return InputError(
            f"Cannot use {part[:_QUOTED]!r}: an expression holds only estimators, numbers, quoted text, lists, "
            "tuples and dicts. For anything else, write the model in a file and give file.py:name."
        )
