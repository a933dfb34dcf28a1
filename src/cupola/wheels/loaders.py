"""The Python files that stand between a user and a built module or program."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from cupola.config.dependencies import TORCHES
from cupola.config.describe import Description
from cupola.model.project import Kind
from cupola.wheels import runtime


def python_file(code: str, *functions: Callable[..., object], first_line: str = "") -> bytes:
    parts = [f"{first_line}# Written by Cupola.\n", *map(inspect.getsource, functions), f"{code}\n"]
    return "\n\n".join(parts).encode()


def module_loaders(description: Description, names: Iterable[str]) -> dict[PurePosixPath, bytes]:
    """For each module that is bound to torch, a package that checks torch and then loads it.

    Python prefers a package to a module of the same name, so the module keeps its usual place.
    """
    loaders = {}
    for name in names:
        module = description.layout.module(name)
        if module and description.torch_use(name):
            place = description.layout.places[name]
            is_plugin = description.graph.kind(name) is Kind.PLUGIN
            code = (
                "import os\n\n"
                f"path = os.path.join(os.path.dirname(os.path.dirname(__file__)), {place.name!r})\n"
                f"load_module(__name__, path, {is_plugin}, {_check(description, name, module)})"
            )
            loader = python_file(code, runtime.check_torch, runtime.load_module)
            loaders[PurePosixPath(*module.split("."), "__init__.py")] = loader
    return loaders


def launchers(description: Description, *, editable: bool) -> dict[str, bytes]:
    """Scripts for PATH. The programs stay in the package, where they find its libraries."""
    scripts = {}
    for name in description.names:
        if description.graph.kind(name) is Kind.EXECUTABLE and name in description.layout.shipped:
            place = description.layout.places[name]
            path = description.checkout.build_dir / "bin" / place.name if editable else place
            loaded = description.graph.loaded(name)
            code = f"launch({str(path)!r}, {'libpython' in loaded})"
            functions: list[Callable[..., object]] = [runtime.launch]
            if not TORCHES.isdisjoint(loaded):
                functions.append(runtime.check_torch)
                code = (
                    f"try:\n    {_check(description, name, place.name)}\n"
                    "except ImportError as error:\n"
                    f'    raise SystemExit(f"error: {{error}}")\n{code}'
                )
            scripts[place.name] = python_file(code, *functions, first_line="#!python\n")
    return scripts


def _check(description: Description, name: str, shown: str) -> str:
    dependencies = description.checkout.dependencies
    oldest = dependencies.stable_target() if description.torch_use(name) == "torch.stable" else None
    return f"check_torch({shown!r}, {dependencies.torch().version!r}, {oldest!r})"
