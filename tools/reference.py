"""Writes the JSON schema and the reference page from `keys`: `./dev reference` runs it."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from cupola.config import keys
from cupola.config.parsing import Key, alternatives, choices, keys_of, text_format_of

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_WORDS = {bool: "boolean", int: "number", float: "number", str: "text"}
_INTRODUCTION = """\
# Reference of `[tool.cupola]`

[pyproject.toml projects](pyproject.md) explains these keys, and
[cupola.schema.json](cupola.schema.json) has them for editors. `./dev reference` writes this page
and the schema from `src/cupola/config/keys.py`.
"""


def documents() -> dict[str, str]:
    return {"reference.md": _page(), "cupola.schema.json": json.dumps(schema(), indent=1) + "\n"}


def schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "tool.cupola",
        "$ref": "#/$defs/Config",
        "$defs": {_title(table): _table_schema(table) for table in _tables()},
    }


def _title(table: type) -> str:
    return table.__name__.removesuffix("Table")


def _tables() -> list[type]:
    first = [
        keys.Config,
        keys.TargetTable,
        keys.BaseTargetTable,
        keys.UsageTable,
        keys.WhenTable,
        keys.Condition,
    ]
    rest = (each for each in vars(keys).values() if isinstance(each, type))
    own = (each for each in rest if dataclasses.is_dataclass(each))
    return list(dict.fromkeys([*first, *own]))


def _table_schema(table: type) -> dict[str, Any]:
    own = _own_keys(table)
    # A key that a table inherits is described once, in its base class.
    properties = {
        name: {"description": key.doc, **_value_schema(key.kind)}
        if name in own
        else {"$ref": f"#/$defs/{_title(table.__mro__[1])}/properties/{name}"}
        for name, key in keys_of(table).items()
    }
    required = [name for name, key in own.items() if key.required]
    described = {"description": table.__doc__, "type": "object", "additionalProperties": False}
    return described | {"properties": properties} | ({"required": required} if required else {})


def _value_schema(kind: Any) -> dict[str, Any]:
    if len(kinds := alternatives(kind)) > 1:
        return {"anyOf": list(map(_value_schema, kinds))}
    [kind] = kinds
    if get_origin(kind) is tuple:
        return {"type": "array", "items": _value_schema(get_args(kind)[0])}
    if get_origin(kind) is dict:
        return {"type": "object", "additionalProperties": _value_schema(get_args(kind)[1])}
    if form := text_format_of(kind):
        return {"type": ["string", "number"] if form.numbers else "string"}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return {"$ref": f"#/$defs/{_title(kind)}"}
    return {"enum": list(choices(kind))} if choices(kind) else {"type": _JSON_TYPES[kind]}


def _own_keys(table: type) -> dict[str, Key]:
    base = table.__mro__[1]
    inherited = keys_of(base) if dataclasses.is_dataclass(base) else {}
    return {name: key for name, key in keys_of(table).items() if name not in inherited}


def _page() -> str:
    return _INTRODUCTION + "".join(f"{line}\n" for table in _tables() for line in _section(table))


def _section(table: type) -> Iterator[str]:
    base = table.__mro__[1]
    more = f" It also has the keys of {_words(base)}." if dataclasses.is_dataclass(base) else ""
    yield f"\n## {_title(table)}\n\n{table.__doc__}{more}\n"
    yield "| key | holds | meaning |\n|---|---|---|"
    for name, key in _own_keys(table).items():
        meaning = f"{key.doc} (required)" if key.required else key.doc
        yield f"| `{name}` | {_words(key.kind)} | {meaning} |"


def _words(kind: Any) -> str:
    if len(kinds := alternatives(kind)) > 1:
        named = list(dict.fromkeys(map(_words, kinds)))
        short = (
            "a list of them" if each.removeprefix("list of ") in set(named) - {each} else each
            for each in named
        )
        return " or ".join(short)
    [kind] = kinds
    if get_origin(kind) is tuple:
        return f"list of {_words(get_args(kind)[0])}"
    if get_origin(kind) is dict:
        return f"table of {_words(get_args(kind)[1])}"
    if form := text_format_of(kind):
        return form.name
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return f"[{_title(kind)}](#{_title(kind).lower()})"
    return ", ".join(f"`{word}`" for word in choices(kind)) or _WORDS[kind]


if __name__ == "__main__":
    for name, text in documents().items():
        Path(sys.argv[1], name).write_text(text, "utf-8")
