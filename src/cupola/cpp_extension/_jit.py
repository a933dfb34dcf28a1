"""Defines `load` and `load_inline`, with the arguments of torch's."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, wraps
from inspect import signature
from typing import Any

from cupola.cpp_extension import _process, _torch
from cupola.cpp_extension._jit_build import Text, Texts, load_module, required_torch
from cupola.engine.console import open_console
from cupola.jit.request import as_list, c_string, docstrings, with_snippets

_CLOSED = re.compile(r'(?s)R"([^\s(]*)\(.*?\)\1"|/\*.*?\*/')
_LEFT_OPEN = re.compile(r'R"|/\*|\\\s*\Z')


def load(
    name: str,
    sources: Texts,
    extra_cflags: Texts = None,
    extra_cuda_cflags: Texts = None,
    extra_sycl_cflags: Texts = None,
    extra_ldflags: Texts = None,
    extra_include_paths: Texts = None,
    build_directory: Text | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    is_standalone: bool = False,
    keep_intermediates: bool = True,
) -> Any:
    """Builds these files if they have changed.

    Returns their module, or with `is_python_module=False` the path of a library that is now loaded
    into `torch.ops`, or with `is_standalone` that of a program.
    """
    given = dict(locals())
    if _is_for_torch(given):
        return _call_with_known(_torch.original("load"), given)
    return load_module(given, {})


def _jit_compile(*args: Any, **kwargs: Any) -> Any:
    """Stands for torch's private form of `load`, which libraries call."""
    given = _torch.bound("_jit_compile", args, kwargs)
    if _is_for_torch(given, _unknown("_jit_compile", given, load)):
        return _torch.original("_jit_compile")(*args, **kwargs)
    return load_module(given, {})


def as_torchs(name: str) -> Callable[..., Any]:
    """Wraps `load` or `load_inline` to take its arguments in the installed torch's order."""
    ours = _torch.replacement(name)

    @wraps(ours)
    def call(*args: object, **kwargs: object) -> Any:
        given = _torch.bound(name, args, kwargs)
        if (unknown := _unknown(name, given, ours)) and _is_for_torch(given, unknown):
            return _torch.original(name)(*args, **kwargs)
        return _call_with_known(ours, given)

    return call


def _call_with_known(function: Callable[..., Any], given: Mapping[str, object]) -> Any:
    known = signature(function).parameters
    return function(**{key: value for key, value in given.items() if key in known})


def _unknown(name: str, given: Mapping[str, object], ours: Callable[..., Any]) -> list[str]:
    """Returns the arguments that only a later torch has, unless they have their defaults."""
    theirs = signature(_torch.original(name)).parameters
    newer = given.keys() - signature(ours).parameters
    return sorted(key for key in newer if given[key] is not theirs[key].default)


def load_inline(
    name: str,
    cpp_sources: Texts,
    cuda_sources: Texts = None,
    sycl_sources: Texts = None,
    functions: str | Sequence[str] | Mapping[str, str] | None = None,
    extra_cflags: Texts = None,
    extra_cuda_cflags: Texts = None,
    extra_sycl_cflags: Texts = None,
    extra_ldflags: Texts = None,
    extra_include_paths: Texts = None,
    build_directory: Text | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    with_pytorch_error_handling: bool = True,
    keep_intermediates: bool = True,
    use_pch: bool = False,
    no_implicit_headers: bool = False,
    gil_not_used: bool = False,
) -> Any:
    """Loads source text. `functions` names those to bind, or maps them to docstrings."""
    given = dict(locals())
    if _is_for_torch(given):
        return _call_with_known(_torch.original("load_inline"), given)

    def includes(*headers: str) -> str:
        return "" if no_implicit_headers else "\n".join(f"#include <{each}>" for each in headers)

    snippets = _named("cpp_sources", cpp_sources)
    if functions is not None:
        wrap = "torch::wrap_pybind_function" if with_pytorch_error_handling else ""
        lines = (
            f"m.def({c_string(each)}, {wrap}({each}), {c_string(doc)});"
            for each, doc in docstrings(functions).items()
        )
        option = ", pybind11::mod_gil_not_used()" if gil_not_used else ""
        snippets["functions"] = "\n".join(
            [f"PYBIND11_MODULE(TORCH_EXTENSION_NAME, m{option}) {{", *lines, "}"]
        )
    texts = with_snippets("main.cpp", includes("torch/extension.h"), snippets)
    if cuda_sources:
        headers = includes("torch/types.h", "cuda.h", "cuda_runtime.h")
        texts |= with_snippets("cuda.cu", headers, _named("cuda_sources", cuda_sources))
    return load_module(given, texts)


def _named(argument: str, given: Texts) -> dict[str, str]:
    """A snippet that ends inside a macro, a comment or a raw string stays joined to the next."""
    snippets, named = as_list(given), dict[str, str]()
    name = ""
    for number, snippet in enumerate(snippets):
        if name and _LEFT_OPEN.search(_CLOSED.sub("", named[name])):
            named[name] += f"\n{snippet}"
        else:
            name = f"{argument}[{number}]" if len(snippets) > 1 else argument
            named[name] = snippet
    return named


def _is_for_torch(given: Mapping[str, Any], unknown: Sequence[str] = ()) -> bool:
    """Begins every call, and returns whether torch's own builder must do the work."""
    _process.hide_tracebacks()
    required_torch()
    replaced = _torch.replaced_functions().keys() - {"load", "load_inline", "_jit_compile"}
    has_sycl_file = any(each.endswith(".sycl") for each in as_list(given.get("sources")))
    is_sycl = has_sycl_file or given.get("with_sycl") or given.get("sycl_sources")
    reason = "Cupola does not build SYCL" if is_sycl else _torch.unsupported()
    if unknown:
        reason = f"Cupola does not know torch's argument {', '.join(unknown)}"
    if replaced:
        reason = f"this program replaces torch's {', '.join(sorted(replaced))}"
    if reason:
        # That builder may look for nvcc on PATH.
        _process.prepare_for_setup()
        _say_once(f"note: {reason}, so torch's own builder runs")
    return bool(reason)


@cache
def _say_once(text: str) -> None:
    open_console().say(text)
