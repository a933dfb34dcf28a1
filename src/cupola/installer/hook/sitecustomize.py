"""Overlays `torch.utils.cpp_extension` in each Python under `cupola run`, `install` or `wheel`.

It imports nothing of Cupola until torch's module is imported, and must start in any Python 3.
"""

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType

_HERE = os.path.dirname(os.path.abspath(__file__))
_TARGET = "torch.utils.cpp_extension"


class _Finder:
    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "importlib.machinery.ModuleSpec | None":
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == _TARGET else None
        if spec is None or spec.loader is None or sys.version_info < (3, 10):
            return None
        execute = spec.loader.exec_module

        def execute_and_overlay(module: ModuleType) -> None:
            execute(module)
            _import_cupola()
            importlib.import_module("cupola.cpp_extension._overlay").overlay(module)

        vars(spec.loader)["exec_module"] = execute_and_overlay
        return spec


def _import_cupola() -> None:
    """The command may run in an environment that has torch but not Cupola."""
    if importlib.util.find_spec("cupola") is None:
        spec = importlib.machinery.PathFinder.find_spec("cupola", [os.path.join(_HERE, "../../..")])
        assert spec is not None
        assert spec.loader is not None
        sys.modules["cupola"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["cupola"])


def _run_the_hidden_sitecustomize() -> None:
    others = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


sys.meta_path.insert(0, _Finder())
_run_the_hidden_sitecustomize()
