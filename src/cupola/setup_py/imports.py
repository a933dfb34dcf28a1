"""Runs a function on a module once it has been imported."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

Amend = Callable[[ModuleType], object]


class _Watcher:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Amend]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.waiting:
            return None
        others = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec = next(filter(None, others), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_amend(module: ModuleType) -> None:
            execute(module)
            for amend in self.waiting[name]:
                amend(module)

        vars(spec.loader)["exec_module"] = execute_and_amend
        return spec


_watcher = _Watcher()


def after_import(name: str, amend: Amend) -> None:
    """Calls `amend` at once if the module has been imported already."""
    if name in sys.modules:
        amend(sys.modules[name])
        return
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
    _watcher.waiting.setdefault(name, []).append(amend)
