"""Supplies the attributes that modules and classes have lost."""

from __future__ import annotations

import pkgutil
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from cupola.setup_py.handlers import attribute_would_stop
from cupola.setup_py.imports import after_import
from cupola.setup_py.script import Script

_SHIMS = "cupola.setup_py.shims"
_TORCH = "torch.utils.cpp_extension"
_ABSTRACT_CLASSES = """Callable Container Hashable Iterable Iterator Mapping MutableMapping
    MutableSequence MutableSet Sequence Set Sized""".split()  # noqa: SIM905
_NUMPY_ALIASES = {
    **{each: f"builtins:{each}" for each in ("bool", "complex", "float", "int", "object", "str")},
    "long": "builtins:int",
    "unicode": "builtins:str",
}


class Removed(NamedTuple):
    replacement: str
    """Like the table's keys, this has the form `module:name` or `module:Class.name`."""
    removed_by: str


NAMES = {
    **{
        f"collections:{each}": Removed(f"collections.abc:{each}", "Python 3.10")
        for each in _ABSTRACT_CLASSES
    },
    "configparser:SafeConfigParser": Removed(f"{_SHIMS}.python:SafeConfigParser", "Python 3.12"),
    "configparser:RawConfigParser.readfp": Removed(f"{_SHIMS}.python:readfp", "Python 3.12"),
    "importlib:find_loader": Removed(f"{_SHIMS}.python:find_loader", "Python 3.12"),
    "inspect:getargspec": Removed(f"{_SHIMS}.python:getargspec", "Python 3.11"),
    "os:errno": Removed("errno", "Python 3.7"),
    "pkgutil:find_loader": Removed(f"{_SHIMS}.python:find_loader", "Python 3.14"),
    "platform:dist": Removed(f"{_SHIMS}.python:linux_distribution", "Python 3.8"),
    "platform:linux_distribution": Removed(f"{_SHIMS}.python:linux_distribution", "Python 3.8"),
    "time:clock": Removed("time:perf_counter", "Python 3.8"),
    "distutils.ccompiler:CCompiler.dry_run": Removed(f"{_SHIMS}.commands:OFF", "setuptools 81"),
    "distutils.cmd:Command.dry_run": Removed(f"{_SHIMS}.commands:OFF", "setuptools 81"),
    "distutils.dist:Distribution.dry_run": Removed(f"{_SHIMS}.commands:OFF", "setuptools 81"),
    "setuptools:convert_path": Removed("distutils.util:convert_path", "setuptools 70"),
    "setuptools.command.install:install.do_egg_install": Removed(
        "distutils.command.install:install.run", "setuptools 80"
    ),
    "wheel.bdist_wheel:get_platform": Removed(
        "setuptools.command.bdist_wheel:get_platform", "wheel 0.46"
    ),
    "pip:get_installed_distributions": Removed(
        f"{_SHIMS}.pip:get_installed_distributions", "pip 10"
    ),
    "pip._internal.req.req_file:ParsedRequirement.req": Removed(f"{_SHIMS}.pip:req", "pip 20.1"),
    "pip._internal.req.req_file:ParsedRequirement.name": Removed(f"{_SHIMS}.pip:name", "pip 20.1"),
    **{f"numpy:{old}": Removed(new, "NumPy 1.24") for old, new in _NUMPY_ALIASES.items()},
    "numpy:float_": Removed("numpy:float64", "NumPy 2.0"),
    f"{_TORCH}:BUILD_SPLIT_CUDA": Removed(f"{_SHIMS}.torch:BUILD_SPLIT_CUDA", "torch 2.0"),
    f"{_TORCH}:_HERE": Removed(f"{_TORCH}:__file__", "a later torch"),
    f"{_TORCH}:_get_glibcxx_abi_build_flags": Removed(f"{_SHIMS}.torch:abi_flags", "torch 2.8"),
    f"{_TORCH}:_is_ninja_available": Removed(f"{_TORCH}:is_ninja_available", "a later torch"),
    f"{_TORCH}:check_compiler_abi_compatibility": Removed(
        f"{_SHIMS}.torch:check_compiler_abi_compatibility", "a later torch"
    ),
    f"{_TORCH}:hipify_python": Removed("torch.utils.hipify.hipify_python", "a later torch"),
    f"{_TORCH}:packaging": Removed(f"{_SHIMS}.torch:packaging", "a later torch"),
    **{
        f"torch._C:_PYBIND11_{each}": Removed(f"{_SHIMS}.torch:NO_PYBIND11_TAG", "torch 2.9")
        for each in ("COMPILER_TYPE", "STDLIB", "BUILD_ABI")
    },
}


def _supplied(script: Script, key: str) -> Any:
    name = key.replace(":", ".")
    if not attribute_would_stop(script, name.rpartition(".")[2]):
        raise AttributeError(f"{NAMES[key].removed_by} removed {name}")
    script.note(f"supplied {name}, which {NAMES[key].removed_by} removed")
    return pkgutil.resolve_name(NAMES[key].replacement)


class _ClassAttribute:
    def __init__(self, script: Script, key: str) -> None:
        self._script = script
        self._key = key

    def __get__(self, instance: object, owner: type) -> object:
        value = _supplied(self._script, self._key)
        return value.__get__(instance, owner) if hasattr(value, "__get__") else value


def _amend(script: Script, module_name: str, module: ModuleType) -> None:
    own = vars(module).get("__getattr__")

    def look_up(name: str) -> object:
        key = f"{module_name}:{name}"
        try:
            if own:
                return own(name)
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
        except AttributeError:
            if key not in NAMES:
                raise
        return _supplied(script, key)

    for key in NAMES:
        home, _, path = key.partition(":")
        class_name, _, name = path.rpartition(".")
        if home != module_name:
            continue
        if not class_name:
            vars(module)["__getattr__"] = look_up
        elif _lacks(owner := vars(module).get(class_name), name):
            setattr(owner, name, _ClassAttribute(script, key))


def _lacks(owner: type | None, name: str) -> bool:
    """A class that looks names up by itself may still have this one."""
    return owner is not None and not (hasattr(owner, name) or hasattr(owner, "__getattr__"))


def install(script: Script) -> None:
    for name in dict.fromkeys(key.partition(":")[0] for key in NAMES):
        after_import(name, partial(_amend, script, name))
