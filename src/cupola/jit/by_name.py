"""Lets a program import a just-in-time module by its name, as it could under earlier torch."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from traceback import walk_stack
from types import ModuleType

from cupola.engine.console import open_console
from cupola.model.report import repair_note
from cupola.model.settings import Settings

_loaded: dict[str, ModuleType] = {}


class _Importer(Loader):
    """Comes last among the finders, so that it hides no other module of the same name."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _loaded else None

    def exec_module(self, module: ModuleType) -> None:
        # An import returns whatever is entered here once the loader is done.
        sys.modules[module.__name__] = _loaded[module.__name__]
        frame, line = next(
            each
            for each in walk_stack(sys._getframe(1))
            if "importlib" not in str(each[0].f_globals.get("__name__"))
        )
        what = f"gave the import the module {module.__name__} that load() built, as torch once did"
        open_console().say(f"note: {repair_note(f'{frame.f_code.co_filename}:{line}', what)}")


_importer = _Importer()


def make_importable(name: str, module: ModuleType) -> None:
    if not Settings.from_variables(os.environ).repair:
        return
    if name in _loaded and sys.modules.get(name) is _loaded[name]:
        # The sources have changed, and an import must not give the earlier build.
        sys.modules[name] = module
    _loaded[name] = module
    if _importer not in sys.meta_path:
        sys.meta_path.append(_importer)
