"""`cupola.load` and `cupola.load_inline`, which take a target's keys and need no torch."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from cupola.jit.loading import imported, obtain
from cupola.jit.request import (
    LoadError,
    LoadRequest,
    as_list,
    c_string,
    check_name,
    docstrings,
    with_snippets,
)
from cupola.model.settings import Settings
from cupola.probe.globs import expand_glob
from cupola.probe.places import cache_folder

if TYPE_CHECKING:
    from cupola.jit.request import Described

_Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_INCLUDE = Path(__file__).with_name("include")
_BINDERS = ("nanobind", "torch", "pybind11", "python-headers")
_LISTS = ("sources", "optional-sources", "include", "library-folders", "libraries", "uses")
_FIXED = ("kind", "module", "install", "if", "output-name")


def load(name: str, sources: _Paths, *, verbose: bool = False, **keys: Any) -> ModuleType:
    """Builds these files, if they have changed, and returns their module."""
    return _load(name, {}, {**keys, "sources": sources}, verbose=verbose)


def load_inline(
    name: str,
    source: str,
    *,
    functions: str | Sequence[str] | Mapping[str, str] | None = None,
    language: str | None = None,
    verbose: bool = False,
    **keys: Any,
) -> ModuleType:
    """Does what `load` does, for source text. `functions` lists those to bind, or their docs.

    `language` is `cxx` or `cuda`; by default, text that has a `__global__` is CUDA.
    """
    check_name(name, is_module=True)
    text = "\n".join(as_list(source))
    word = (language or ("cuda" if "__global__" in text else "cxx")).strip().lower()
    if word not in ("cuda", "cxx", "c++", "cpp"):
        raise LoadError(f"language is {language!r}", fix='write "cxx" or "cuda"')
    suffix = "cu" if word == "cuda" else "cpp"
    snippets = {f"source.{suffix}": text}
    binder = _binder(as_list(keys.get("uses")))
    if functions is not None:
        snippets["functions"] = _bindings(name, docstrings(functions), binder)
    header = {"nanobind": "cupola/bind.h", "torch": "torch/extension.h"}
    header |= {"pybind11": "pybind11/pybind11.h", "python-headers": "Python.h"}
    texts = with_snippets(f"main.{suffix}", f"#include <{header[binder]}>", snippets)
    return _load(name, texts, keys, verbose=verbose)


def _binder(uses: Sequence[str]) -> str:
    named = {each.strip().lower() for each in uses}
    return next((each for each in _BINDERS if each in named), "nanobind")


def _bindings(name: str, functions: Mapping[str, str], binder: str) -> str:
    macro, call = ("NB", "cupola::def(m, ") if binder == "nanobind" else ("PYBIND11", "m.def(")
    lines = (
        f"{call}{c_string(each)}, {each}, {c_string(doc)});" for each, doc in functions.items()
    )
    return "\n".join([f"{macro}_MODULE({name.rpartition('.')[2]}, m) {{", *lines, "}"])


def _load(
    name: str, texts: Mapping[str, str], given: Mapping[str, Any], *, verbose: bool
) -> ModuleType:
    check_name(name, is_module=True)
    keys = {key.replace("_", "-"): value for key, value in given.items() if value is not None}
    for key in keys.keys() & _FIXED:
        raise LoadError(f"`{key}` has no meaning for a module that is loaded", fix="remove it")
    keys |= {key: as_list(keys[key]) for key in _LISTS if key in keys}
    uses = keys.get("uses", [])
    with_torch = any(each.strip().lower().startswith("torch") for each in uses)
    torch = importlib.import_module("torch") if with_torch else None
    patterns = (*keys.get("sources", ()), *keys.get("optional-sources", ()))
    matches = ([each] if os.path.isfile(each) else expand_glob(each) for each in patterns)
    files = [path for paths in matches for path in paths]
    # With no key that may hold a path, the module is the same from any current folder.
    here = Path.cwd() if keys.keys() - {"uses", "archs", "std"} else None
    settings = Settings.from_variables(os.environ)
    request = LoadRequest(
        name=name,
        home=cache_folder(settings) / "jit" / name,
        sources=[Path(each).absolute() for each in files if os.path.isfile(each)],
        includes=[Path(each).absolute() for each in keys.get("include", ())],
        texts=texts,
        arguments={key: repr(value) if key not in _LISTS else value for key, value in keys.items()},
        torch=str(torch.__version__) if torch else "",
        describe=partial(_describe, name, keys, texts, here),
        verbose=verbose,
        is_watchable="when" not in keys and not any(":" in each for each in uses),
        is_evictable=True,
        places=[here, torch and torch.__file__],
    )
    return imported(name, obtain(request, settings))


def _describe(
    name: str, keys: Mapping[str, Any], texts: Mapping[str, str], here: Path | None, work: Path
) -> Described:
    from cupola.config.dependencies import TORCHES
    from cupola.config.document import LoadArguments
    from cupola.config.resolved import ResolvedProject
    from cupola.config.workspace import Workspace
    from cupola.model.project import Destination

    uses, main = keys.get("uses", []), [each for each in texts if each.startswith("main.")]
    target = {
        **keys,
        "module": name,
        "sources": [*(str(work / each) for each in main), *keys.get("sources", ())],
        "include": [*keys.get("include", ()), str(_INCLUDE)],
        "uses": [*uses, _binder(uses)],
    }

    def resolve(target: Mapping[str, Any]) -> ResolvedProject:
        document = LoadArguments(here or work, target)
        with document.locating_errors():
            settings = {"build-dir": str(work / "build")}
            workspace = Workspace(document, settings, os.environ)
            return ResolvedProject(workspace, Destination.IN_PLACE, [LoadArguments.TARGET])

    resolved = resolve(target)
    with_torch = not TORCHES.isdisjoint(resolved.used)
    has_runtime = with_torch or any(each.startswith("cuda.cudart") for each in resolved.used)
    if resolved.usages.sources(LoadArguments.TARGET).has_cuda and not has_runtime:
        # It then loads on any machine that has a driver.
        resolved = resolve({**target, "uses": [*target["uses"], "cuda.cudart-static"]})
    facts = resolved.workspace.facts
    for note in dict.fromkeys(resolved.workspace.notes):
        print(f"note: {note}", file=sys.stderr)
    return resolved.project, facts.torch if with_torch else None, facts.cuda_if_asked_for
