"""Typed options: the fields of a pass, from which controls, files and help are made."""

import dataclasses
import numbers
import typing
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeVar

from workbench.errors import WorkbenchError, unknown

T = TypeVar("T")

#: The type of an option that maps names to choices. Users give it as a dict.
Table = tuple[tuple[str, T], ...]


def option(default: T, help: str, *, low: float | None = None, high: float | None = None) -> T:
    """Declare an option of a pass, with one line of help and, for a number, its bounds."""
    metadata = {"help": help, "low": low, "high": high}
    return dataclasses.field(default=default, metadata=metadata)


def supplied() -> Any:
    """Declare a field of a pass that is no option: whoever runs the pass fills it in."""
    return dataclasses.field(default=None, repr=False, metadata={"supplied": True})


class Option(NamedTuple):
    """An option and its value. `type` is bool, int, float, str, list (of names) or dict."""

    name: str
    value: Any
    default: Any
    type: type
    choices: tuple[Any, ...]
    help: str
    low: float | None
    high: float | None


def describe(instance: Any) -> list[Option]:
    """Return the options of a pass, with their values as users write them."""
    options = []
    for field, kind, choices in _fields(instance.__class__):
        value, default = getattr(instance, field.name), field.default
        if kind in (list, dict) and isinstance(value, tuple) and isinstance(default, tuple):
            value, default = kind(value), kind(default)
        bounds = field.metadata.get("low"), field.metadata.get("high")
        help = field.metadata.get("help", "")
        options.append(Option(field.name, value, default, kind, choices, help, *bounds))
    return options


@lru_cache(128)  # reading the hints is slow, and every change of a recipe needs them all
def _fields(owner: Any) -> list[tuple[dataclasses.Field[Any], type, tuple[Any, ...]]]:
    hints, fields = typing.get_type_hints(owner), dataclasses.fields(owner)
    return [(f, *_kind(hints[f.name])) for f in fields if not f.metadata.get("supplied")]


def _kind(hint: Any) -> tuple[type, tuple[Any, ...]]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal:
        return type(arguments[0]), arguments
    if origin is tuple and typing.get_origin(arguments[0]) is tuple:
        return dict, typing.get_args(typing.get_args(arguments[0])[1])
    if origin is tuple:
        return list, ()
    if hint not in (bool, int, float, str):
        raise WorkbenchError(
            f"An option cannot have the type {hint}. "
            "Use bool, int, float, str, a Literal or tuple[str, ...]."
        )
    return hint, ()


def checked(option: Option, owner: str) -> Any:
    """Return an option's value in its hashable form, or raise if it does not fit the option."""
    value, label = option.value, f"{owner}'s {option.name}"
    if option.type is list:
        single = isinstance(value, str) or not isinstance(value, Iterable)
        names = [value] if single else list(value)
        if all(isinstance(name, str) for name in names):
            return tuple(map(str, names))
    elif option.type is dict:
        if isinstance(value, Mapping):
            return tuple((str(k), _chosen(v, option.choices, label)) for k, v in value.items())
    elif option.choices:
        return _chosen(value, option.choices, label)
    elif isinstance(value, _ACCEPTED[option.type]) and isinstance(value, bool) == (
        option.type is bool
    ):
        return _bounded(option.type(value), option, label)
    raise WorkbenchError(f"Expected {_WORDS[option.type]} for {label}, not {value!r}.")


_ACCEPTED: dict[type, type] = {bool: bool, int: numbers.Integral, float: numbers.Real, str: str}
_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list of names",
    dict: "a table of names",
}


def _chosen(value: Any, choices: tuple[Any, ...], label: str) -> Any:
    if value not in choices:
        raise unknown(f"value for {label}:", value, map(str, choices))
    return choices[choices.index(value)]


def _bounded(value: Any, option: Option, label: str) -> Any:
    if option.low is not None and not value >= option.low:
        raise WorkbenchError(f"Expected at least {option.low} for {label}, not {value}.")
    if option.high is not None and not value <= option.high:
        raise WorkbenchError(f"Expected at most {option.high} for {label}, not {value}.")
    return value
