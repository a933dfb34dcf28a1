"""Reads the source of the running frames, to tell whether an error would stop the script.

A script that catches the error has its own way round it, and gets no repair.
"""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import FrameType

from cupola.setup_py.script import Script, file_of, module_of

_IMPORT_FUNCTIONS = {"__import__", "import_module"}
_EXITS = {"exit", "quit", "_exit"}


def import_would_stop(script: Script, name: str) -> bool:
    """Is false too where the module is only looked for, as by `find_spec` or by compiled code."""
    nodes = _running_nodes(script)
    statements = [each for each in nodes if isinstance(each, ast.Import | ast.ImportFrom)]
    written = [alias.name for each in statements for alias in each.names]
    written += [each.module or "" for each in statements if isinstance(each, ast.ImportFrom)]
    is_written = name.rpartition(".")[2] in ".".join(written).split(".")
    is_import = is_written or not _IMPORT_FUNCTIONS.isdisjoint(map(_name, nodes))
    return is_import and would_stop(script, ModuleNotFoundError)


def attribute_would_stop(script: Script, name: str) -> bool:
    """Is false too where the attribute is only looked for, as by `hasattr`."""
    for node in _running_nodes(script):
        if isinstance(node, ast.Attribute) and node.attr == name:
            return would_stop(script, AttributeError)
        if isinstance(node, ast.ImportFrom) and any(each.name == name for each in node.names):
            return would_stop(script, ImportError)
    return False


def would_stop(script: Script, error: type[Exception]) -> bool:
    names = {each.__name__ for each in error.__mro__}
    frames = script.frames()
    return bool(frames) and not any(
        _survives(node, frame.f_lineno, names) for frame in frames for node in _nodes(frame)
    )


def _survives(node: ast.AST, line: int, errors: set[str]) -> bool:
    """Returns whether this statement catches an error of that line, and lets the script go on."""
    if not isinstance(node, ast.Try | ast.With) or not any(_has(each, line) for each in node.body):
        return False
    if isinstance(node, ast.With):
        names = {_name(each) for item in node.items for each in ast.walk(item)}
        return "suppress" in names and bool(names & errors)
    for handler in node.handlers:
        if handler.type is None or errors.intersection(map(_name, ast.walk(handler.type))):
            return not any(map(_gives_up, handler.body))
    return False


def _gives_up(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return _name(statement.value.func) in _EXITS
    return isinstance(statement, ast.Raise)


def _running_nodes(script: Script) -> list[ast.AST]:
    """Returns the syntax on the line that asks, which the import system may be working for."""
    frames = (each for each in script.frames() if "importlib" not in module_of(each))
    frame = next(frames, None)
    return list(_nodes(frame)) if frame else []


def _nodes(frame: FrameType) -> Iterator[ast.AST]:
    return _around(_parsed(file_of(frame)), frame.f_lineno)


def _around(node: ast.AST, line: int) -> Iterator[ast.AST]:
    """Yields the nodes that cover the line, within the innermost function that does."""
    inner = [each for each in ast.walk(node) if _has(each, line)]
    functions = [each for each in inner if isinstance(each, ast.FunctionDef) and each.lineno < line]
    scope = ast.walk(functions[-1]) if functions else inner
    return (each for each in scope if _has(each, line))


def _has(node: ast.AST, line: int) -> bool:
    first: int = getattr(node, "lineno", 0)
    last: int = getattr(node, "end_lineno", 0)
    return first <= line <= last


def _name(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


@cache
def _parsed(path: Path) -> ast.Module:
    has_source = path.suffix == ".py" and path.is_file()
    with warnings.catch_warnings():
        # Python has already warned of what it dislikes in the file.
        warnings.simplefilter("ignore")
        return ast.parse(path.read_bytes() if has_source else "")
