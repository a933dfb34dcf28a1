"""Turns plain values into the dataclasses of `keys`, going by their annotations."""

from __future__ import annotations

import dataclasses
import enum
import os
import types
import typing
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from cupola.config.forms import TextFormat
from cupola.model.errors import nearest
from cupola.model.settings import truth
from cupola.model.text import shorten

KeyPath = tuple[str | int, ...]
T = TypeVar("T")

MAX_DEPTH = 32
_ALIASES = {"darwin": "macos", "win32": "windows", "g++": "gcc", "gnu": "gcc", "cpp": "cxx"}
_PLAIN: dict[object, str] = {bool: "true or false", int: "a number", float: "a number", str: "text"}


class ConfigError(Exception):
    """Reports a wrong key or value. `Document.locating_errors` adds the file and the line."""

    def __init__(self, place: KeyPath, problem: str, fix: str) -> None:
        super().__init__(problem)
        self.place, self.problem, self.fix = place, problem, fix


class Key(NamedTuple):
    attribute: str
    kind: Any
    doc: str
    required: bool


def parse(kind: type[T], value: object, place: KeyPath) -> T:
    return typing.cast(T, _parse(kind, value, place))


@cache
def keys_of(table: type) -> dict[str, Key]:
    hints = typing.get_type_hints(table, include_extras=True)
    return {
        each.name.rstrip("_").replace("_", "-"): Key(each.name, hints[each.name], **each.metadata)
        for each in dataclasses.fields(table)
    }


def alternatives(kind: Any) -> list[Any]:
    is_union = get_origin(kind) in (typing.Union, types.UnionType)
    return [each for each in get_args(kind) if each is not type(None)] if is_union else [kind]


def choices(kind: Any) -> dict[str, object]:
    """Maps each word that a key of this type may hold to its parsed value."""
    if get_origin(kind) is Literal:
        return {word: word for word in get_args(kind)}
    is_enum = get_origin(kind) is None and issubclass(kind, enum.Enum)
    return {each.value: each for each in kind} if is_enum else {}


def text_format_of(kind: Any) -> TextFormat | None:
    return kind.__metadata__[0] if get_origin(kind) is Annotated else None


def is_table(kind: Any) -> bool:
    return get_origin(kind) is dict or dataclasses.is_dataclass(kind)


def _parse(kind: Any, value: object, place: KeyPath) -> Any:
    if len(place) > MAX_DEPTH:
        raise ConfigError(place[:6], f"is nested more than {MAX_DEPTH} levels deep", "flatten it")
    kinds = alternatives(kind)
    for each in kinds:
        if isinstance(value, list | tuple) and get_origin(each) is tuple:
            item = get_args(each)[0]
            return tuple(_parse(item, one, (*place, index)) for index, one in enumerate(value))
        if isinstance(value, Mapping) and is_table(each):
            return _table(each, value, place)
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(value, str) and "\0" in value:
        raise ConfigError(place, "holds a NUL character", "remove it")
    if type(value) in kinds:
        return value
    if isinstance(value, str | int | float):
        if bool in kinds and (switch := truth(str(value))) is not None:
            return switch
        for each in kinds:
            form = text_format_of(each)
            if isinstance(value, str) and choices(each):
                return _choice(choices(each), value, place)
            if form and (isinstance(value, str) or (form.numbers and not isinstance(value, bool))):
                return _cleaned(form, str(value), place)
    raise _wrong_type(kinds, value, place)


def _table(kind: Any, value: Mapping[object, object], place: KeyPath) -> Any:
    given = {str(name): item for name, item in value.items()}
    if get_origin(kind) is dict:
        names, items = get_args(kind)
        return {
            _parse(names, name, (*place, name)): _parse(items, item, (*place, name))
            for name, item in given.items()
        }
    keys = keys_of(kind)
    for name in given:
        if name not in keys:
            raise ConfigError((*place, name), "is not a key that Cupola knows", nearest(name, keys))
    for name, key in keys.items():
        if key.required and name not in given:
            raise ConfigError(place, f"lacks the key {name!r}", f"add {name}: {key.doc}")
    parsed = {
        keys[name].attribute: _parse(keys[name].kind, item, (*place, name))
        for name, item in given.items()
    }
    return kind(**parsed)


def _choice(words: Mapping[str, object], text: str, place: KeyPath) -> object:
    word = text.strip().lower()
    word = _ALIASES.get(word, word)
    if word not in words:
        fix = nearest(text, words)
        raise ConfigError(place, f"is {_shown(text)}, not one of {', '.join(words)}", fix)
    return words[word]


def _cleaned(form: TextFormat, text: str, place: KeyPath) -> str:
    try:
        return form.clean(text)
    except ValueError as error:
        problem = "is not a valid name" if text == place[-1] else f"can't be {_shown(text)}"
        raise ConfigError(place, problem, f"write {error}") from None


def _wrong_type(kinds: list[Any], value: object, place: KeyPath) -> ConfigError:
    expected = " or ".join(dict.fromkeys(map(_type_name, kinds)))
    fix = f"write it as {expected}"
    if expected == "a list" and isinstance(value, str):
        fix = f"put it in brackets: [{_shown(value)}]"
    elif expected == "a list" and isinstance(value, Mapping):
        fix = "make it a list of tables: a header for one has [[two brackets]]"
    elif expected == "a table":
        fields = [name for each in kinds if not get_origin(each) for name in keys_of(each)]
        fix += f", with keys such as {', '.join(fields[:5])}" if fields else ": { NAME = VALUE }"
    elif int in kinds and isinstance(value, float):
        fix = f'write a whole number, or put it in quotes: "{value}"'
    return ConfigError(place, f"must be {expected}, but is {_shown(value)}", fix)


def _type_name(kind: Any) -> str:
    if get_origin(kind) is tuple:
        return "a list"
    return "a table" if is_table(kind) else _PLAIN.get(kind, "text")


def _shown(value: object) -> str:
    if isinstance(value, Mapping | list | tuple):
        return "a table" if isinstance(value, Mapping) else "a list"
    return str(value).lower() if isinstance(value, bool) else shorten(repr(value), 80)
