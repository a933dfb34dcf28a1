"""Runs the tiny real build with which `cupola doctor` ends."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cupola.build import build
from cupola.engine.console import Terminal
from cupola.explain.findings import Findings
from cupola.model.errors import CupolaError
from cupola.model.project import (
    Destination,
    FileOptions,
    Language,
    LanguageFlags,
    Project,
    Target,
    Usage,
)
from cupola.model.settings import Settings, Variable
from cupola.model.toolchain import Cuda, Rocm
from cupola.plan.hip import chosen_archs
from cupola.probe.machine import find_system
from cupola.probe.packages import python_includes
from cupola.probe.programs import ask
from cupola.probe.rocm import folders_of
from cupola.process.watchdog import temporary_folder

_MODULE = """
#include <Python.h>
#include <iostream>
#include <string>
const char* state();
// Like any real module, it needs what newer compilers have added to libstdc++.
static std::string checked(const char* text) noexcept { return std::string(text).insert(0, ""); }
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "trial", nullptr, -1};
PyMODINIT_FUNC PyInit_trial() {
  PyObject* made = PyModule_Create(&module);
  PyModule_AddStringConstant(made, "state", checked(state()).c_str());
  return made;
}
"""
_STATES = {
    "state.cpp": 'const char* state() { return "Success"; }',
    "state.cu": """
        __global__ void kernel() {}
        const char* state() {
          kernel<<<1, 1>>>();
          cudaError_t error = cudaGetLastError();
          return cudaGetErrorName(error ? error : cudaDeviceSynchronize());
        }
    """,
    "state.hip": """
        #include <hip/hip_runtime.h>
        __global__ void kernel() {}
        const char* state() {
          int count = 0;
          if (hipError_t error = hipGetDeviceCount(&count)) return hipGetErrorName(error);
          kernel<<<1, 1>>>();
          hipError_t error = hipGetLastError();
          return hipGetErrorName(error ? error : hipDeviceSynchronize());
        }
    """,
}


def try_building(
    found: Findings,
    environ: Mapping[str, str],
    settings: Settings,
    toolkit: Cuda | Rocm | None,
    *,
    has_gpu: bool,
) -> None:
    """Builds a tiny module as any build would, and imports it in a process of its own."""
    settings = replace(settings, cache=False)
    kind, source, usage, arch = "C++", "state.cpp", Usage(), ""
    if isinstance(toolkit, Cuda):
        runtime = "cudart_static" if sys.platform == "win32" else "cudart"
        kind, source, usage = "CUDA", "state.cu", Usage(libraries=(runtime,))
        arch = min((each for each in toolkit.archs if each.isdigit()), key=int)
    elif toolkit:
        folders = folders_of(toolkit, "lib")
        kind, source = "HIP", "state.hip"
        usage = Usage(
            library_folders=folders, libraries=("amdhip64",), run_folders=tuple(map(str, folders))
        )
        arch = chosen_archs(toolkit, settings, None, lambda _: None)[0]
    if arch and not has_gpu:
        settings = replace(settings, archs=Variable("CUPOLA_ARCHS", arch))
    with temporary_folder() as root:
        (root / "module.cpp").write_text(_MODULE)
        (root / source).write_text(_STATES[source])
        target = Target(
            name="trial",
            output=root / f"trial{find_system().module_suffix}",
            sources=(Path("module.cpp"), Path(source)),
            usage=replace(usage, includes=python_includes()),
            inherited=LanguageFlags(cxx=("-fPIC",), hip=("-fPIC", "-O3")),
            files={Path("state.hip"): FileOptions(Language.HIP)},
        )
        project = Project(root, root / "build", (target,), Destination.IN_PLACE)
        cuda, console = toolkit if isinstance(toolkit, Cuda) else None, _Recorder()
        try:
            report = build(project, None, cuda, console, environ, settings=settings)
        except CupolaError as error:
            if any(error.message == each.message for each in found.problems):
                raise
            # Its log is about to be removed with the folder.
            raise CupolaError(
                f"a tiny build failed: {error.message}", evidence=error.evidence, fix=error.fix
            ) from None
        code = f"import sys; sys.path.insert(0, {str(root)!r}); import trial; print(trial.state)"
        works, text = ask([sys.executable, "-c", code], environ)
    if not works:
        raise CupolaError(
            "a tiny module was built, but can't be imported", evidence=text.splitlines()[-1:]
        )
    if has_gpu and not text.strip().endswith("Success"):
        raise CupolaError(
            f"a tiny kernel was built, but running it gave {text.strip()}",
            fix="update the driver, or use an older toolkit; unset CUPOLA_ARCHS if it is set",
        )
    ran = ", and its kernel ran" if has_gpu else "; no GPU to run it on"
    places = f" ({report.places})" if report.launcher else ""
    found.add("trial", f"a {kind} module was built{places} and imported{ran if toolkit else ''}")
    for text in console.said:
        if report.launcher and text.startswith(f"note: {report.launcher} "):
            raise CupolaError(
                text.removeprefix("note: "),
                fix=f"check {report.launcher}'s settings and servers, or unset CUPOLA_LAUNCHER",
            )


class _Recorder(Terminal):
    """Keeps a build's messages instead of showing them."""

    def __init__(self) -> None:
        self.said: list[str] = []

    def say(self, text: str) -> None:
        self.said.append(text)

    status = say
