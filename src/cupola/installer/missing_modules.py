"""Says what to do about a module that a build script could not import."""

from collections.abc import Iterable

from cupola.model.errors import CupolaError

_SUPPLIED = "Cupola supplies it to a setup.py unless CUPOLA_REPAIR is 0"
_REMOVED = {
    "torch.utils.ffi": (
        "torch 1.0",
        "use torch 0.4.1, the last that has it, or port the project to torch.utils.cpp_extension",
    ),
    "torch.legacy": ("torch 1.0", "use torch 0.4.1, the last that has it"),
    "pkg_resources": ("setuptools 82", f"use setuptools 81, the last that has it; {_SUPPLIED}"),
    "numpy.distutils": ("NumPy for Python 3.12", f"use Python 3.11; {_SUPPLIED}"),
    "distutils": ("Python 3.12", f"use Python 3.11; {_SUPPLIED}"),
    "imp": ("Python 3.12", f"use Python 3.11; {_SUPPLIED}"),
    "pipes": ("Python 3.13", f"use Python 3.12; {_SUPPLIED}"),
    "lib2to3": ("Python 3.13", "use Python 3.12"),
}
"""No package has these, so each has the release that removed it, and a fix of its own."""


def missing_module(name: str, evidence: Iterable[str]) -> CupolaError:
    package, _, inside = name.partition(".")
    if name in _REMOVED:
        release, fix = _REMOVED[name]
        message = f"the project's build script needs {name}, which was removed in {release}"
    elif inside:
        message = f"the project's build script needs {name}, which this {package} lacks"
        fix = f"use the release of {package} that the project was written for"
    else:
        message = f"the project's build script needs the module {name}, which is missing"
        fix = "install that module, which the project needs but does not declare"
        fix += "; if it is the project's own, put its folder on PYTHONPATH"
    return CupolaError(message, evidence=evidence, fix=fix)
