"""Runs a project's own function, which adds or changes targets through the keys of the file."""

from __future__ import annotations

import copy
import runpy
import sys
import traceback
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

from cupola.config import keys
from cupola.config.dependencies import BUILT_IN, Dependencies, built_in_name
from cupola.config.document import TABLE, Document
from cupola.config.parsing import ConfigError, parse
from cupola.model.errors import CupolaError, nearest

_MACHINE_ATTRIBUTES = ("platform", "compiler", "gpu", "cuda", "archs")


class Configuration:
    """A `configure` function is given this. Its attributes are public (docs/pyproject.md)."""

    def __init__(self, document: Document, dependencies: Dependencies) -> None:
        self._dependencies = dependencies
        self._facts = dependencies.facts
        self._found: dict[str, bool] = {}
        self.root = document.root
        self.targets: dict[str, Any] = copy.deepcopy(document.table.get("targets", {}))
        self.defaults: dict[str, Any] = copy.deepcopy(document.table.get("defaults", {}))
        self.options = MappingProxyType(dict(self._facts.request.options))
        self.platform = self._facts.system.value

    @cached_property
    def compiler(self) -> str:
        return self._facts.compiler.family

    @cached_property
    def gpu(self) -> str:
        return self._facts.gpu

    @cached_property
    def cuda(self) -> tuple[int, int] | None:
        return self._facts.cuda.version if self._facts.cuda else None

    @cached_property
    def archs(self) -> list[str]:
        names = (replace(each, sass=True, ptx=False) for each in sorted(self._facts.archs))
        return [*dict.fromkeys(map(str, names)), *self._facts.amd_archs]

    def found(self, name: str) -> bool:
        if not built_in_name(name):
            raise CupolaError(f"{name!r} is not a built-in dependency", fix=nearest(name, BUILT_IN))
        return self._found.setdefault(name, self._dependencies.is_found(name))


def configured(
    document: Document, dependencies: Dependencies
) -> tuple[keys.Config, dict[str, Any]]:
    """Returns the changed config, and a record from which the function can be run again."""
    config, place = document.config, (*TABLE, "configure")
    if config.configure is None:
        return config, {}
    file, _, name = config.configure.replace("\\", "/").rpartition(":")
    path = document.root / file
    if not path.is_file():
        raise ConfigError(place, f"names {file}, which does not exist", "correct the path")
    if b"\0" in path.read_bytes():
        raise ConfigError(place, f"names {file}, which is not UTF-8 text", "save it as UTF-8")
    given = Configuration(document, dependencies)
    # As for a script, the files beside it can be imported.
    sys.path.insert(0, str(path.parent))
    try:
        namespace = runpy.run_path(str(path))
        functions = {key: value for key, value in namespace.items() if callable(value)}
        if name not in functions:
            problem = f"names {name}, which {file} does not define"
            raise ConfigError(place, problem, nearest(name, functions))
        functions[name](given)
    except (CupolaError, ConfigError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [each for each in frames if each.filename == str(path)]
        raise CupolaError(
            f"{config.configure} failed: {type(error).__name__}: {error}",
            evidence=[f"{each.filename}:{each.lineno}: {each.line}" for each in own[-1:]],
            fix=f"correct {file}",
        ) from None
    finally:
        sys.path.remove(str(path.parent))
    try:
        changed = parse(keys.Config, {"targets": given.targets, "defaults": given.defaults}, TABLE)
    except ConfigError as error:
        problem = f"{error.problem} (after {config.configure})"
        raise ConfigError(error.place, problem, error.fix) from None
    asked = {key: vars(given)[key] for key in _MACHINE_ATTRIBUTES if key in vars(given)}
    tables = {key: document.table.get(key, {}) for key in ("targets", "defaults")}
    replay = {
        "file": str(path),
        "function": name,
        "given": {**asked, **tables, "options": dict(given.options)},
        "found": given._found,
        "result": repr([given.targets, given.defaults]),
    }
    return replace(config, targets=changed.targets, defaults=changed.defaults), replay
