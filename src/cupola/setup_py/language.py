"""Gives the script the built-in names as they behaved in the Python that it was written for."""

# `exec` would pass a `from __future__` import of this file on to the script.
import builtins
import inspect
import re
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from cupola.setup_py.imports import after_import
from cupola.setup_py.script import Script

_ATTRIBUTE_OF_BUILTINS = "__builtins__."


def _exec(script: Script, source: Any, *args: Any, **kwargs: Any) -> None:
    """Lets `exec(version_file)` be followed by `locals()["__version__"]`, in a function."""
    frame = sys._getframe(1)
    if args or kwargs:
        exec(source, *args, **kwargs)
        return
    code = frame.f_code
    in_function = code.co_flags & inspect.CO_OPTIMIZED
    names = dict(frame.f_locals) if in_function else frame.f_locals
    exec(source, frame.f_globals, names)
    if in_function and {"locals", "vars", "eval"}.intersection(code.co_names):
        script.note("kept what exec() defines in locals(), as before Python 3.13")
        for name in names.keys() - {*code.co_varnames, *code.co_cellvars, *code.co_freevars}:
            frame.f_locals[name] = names[name]


def _open(script: Script, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> object:
    if "U" in mode:
        script.note("left out the mode U of open(), which Python 3.11 removed")
        mode = f"r{mode.replace('U', '').replace('r', '')}"
    return open(file, mode, *args, **kwargs)


_BUILTINS: dict[str, tuple[tuple[int, int], str, Callable[..., object]]] = {
    "exec": ((3, 13), r"\bexec\b", _exec),
    "open": ((3, 11), r"""['"](?:r?Ub?|Ur|rbU)['"]""", _open),
}
"""Each has the Python that changed it, a pattern for the scripts that may mind, and its shim."""


def _add_shims(script: Script, names: dict[str, Any]) -> None:
    for name, (changed_in, pattern, shim) in _BUILTINS.items():
        if sys.version_info >= changed_in and re.search(pattern, script.text):
            names[name] = partial(shim, script)


def _amend_backend(script: Script, backend: ModuleType) -> None:
    """The backend runs the script with `exec`, in which `__builtins__` is a dictionary."""

    def run(code: str, names: dict[str, Any]) -> None:
        _add_shims(script, names)
        if _ATTRIBUTE_OF_BUILTINS in code:
            what = "made __builtins__ a module, as `python setup.py` does"
            script.note(what, script.place_of(_ATTRIBUTE_OF_BUILTINS))
            names["__builtins__"] = builtins
        exec(code, names)

    vars(backend)["exec"] = run


def install(script: Script) -> None:
    if "setuptools.build_meta" not in sys.modules:
        _add_shims(script, vars(sys.modules["__main__"]))
    after_import("setuptools.build_meta", partial(_amend_backend, script))
