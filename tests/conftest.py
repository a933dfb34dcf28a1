import shutil
import subprocess

import pytest
from described import Described
from hypothesis import settings
from projects import Project, clean_environment, require

from cupola.probe.cuda import find_cuda
from cupola.probe.torch import find_torch

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100
)
settings.load_profile("seeded")

# Enough text to be worth trimming, in a library that compiles in a fraction of a second.
_LIBRARY = (
    """
#pragma once
#if __cplusplus < 202002L
#error this needs C++20
#endif
namespace at {
inline const char* first() { return "first"; }
inline const char* second() { return "second"; }
inline const char* shared_by_accident() { return "shared"; }
static const char* unused_caller() { return shared_by_accident(); }
struct Unnamed { int value; };
inline const char* takes_braces(const Unnamed&) { return "braces"; }
"""
    + "".join(f'inline const char* unused_{n}() {{ return "{"x" * 500}"; }}\n' for n in range(2200))
    + "}\n"
)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def described(tmp_path):
    return Described(tmp_path / "project")


@pytest.fixture(scope="session")
def cuda():
    found = find_cuda(clean_environment(), find_torch())
    assert found, 'the tests need nvcc: pip install ".[cuda13]"'
    return found


@pytest.fixture
def small_torch(tmp_path):
    """Returns a project beside a mock of torch, for tests that the real one would slow down."""
    root = tmp_path / "packages/torch"
    files = {
        "__init__.py": "",
        "version.py": "__version__ = '2.14.0'\ncuda = '13.0'\nhip = None\n",
        "include/ATen/ATen.h": _LIBRARY,
        "lib/abi.cpp": "int St7__cxx1112basic_string;",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    subprocess.run(
        ["g++", "-shared", "-fPIC", "abi.cpp", "-o", "libc10.so"], cwd=root / "lib", check=True
    )
    for name in (
        "torch",
        "torch_cpu",
        "torch_python",
        "torch_global_deps",
        "c10_cuda",
        "torch_cuda",
    ):
        (root / f"lib/lib{name}.so").symlink_to("libc10.so")
    built = Project(tmp_path / "project", PYTHONPATH=root.parent)
    built.torch = root
    return built


@pytest.fixture
def rocm_torch(small_torch):
    """Makes the mock of torch a ROCm build, with the real torch's hipify."""
    require("hipcc")
    root = small_torch.torch
    (root / "version.py").write_text("__version__ = '2.14.0+rocm5.2'\ncuda = None\nhip = '5.2.1'\n")
    (root / "include/ATen/hip").mkdir()
    (root / "include/ATen/hip/HIPContext.h").write_text('#define CONTEXT "context"\n')
    shutil.copytree(find_torch().root / "utils/hipify", root / "utils/hipify")
    for name in ("c10", "torch"):
        (root / f"lib/lib{name}_cuda.so").rename(root / f"lib/lib{name}_hip.so")
    small_torch.variables["CUPOLA_ARCHS"] = "gfx90a"
    return small_torch
