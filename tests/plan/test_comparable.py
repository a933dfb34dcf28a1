"""Objects for comparison are optimized as the project asks, however it spells that."""

from pathlib import Path

import pytest

from cupola.model.toolchain import Compiler, Cuda
from cupola.plan.comparable import Level, host_flags, nvcc_flags

GCC = Compiler(("g++",), Path("/bin/g++"), "gcc", "12")
CUDA = Cuda(Path(), Path("nvcc"), (13, 0), "PATH", frozenset())


def added_level(flags, level):
    """Returns the last -O that the flags for comparison hand to the host compiler."""
    *_, added, _, _ = nvcc_flags(flags.split(), CUDA, GCC, level)
    return [None, *(word for word in added.split(",") if word.startswith("-O"))][-1]


@pytest.mark.parametrize(
    ("flags", "own"),
    [
        ("-O3", "-O3"),
        ("-O 2", "-O2"),
        ("--optimize=3 -Xcompiler -O0", "-O3"),
        ("-Xcompiler -Wall,-O2", None),
        ("--compiler-options=-Os", None),
        ("-Xptxas -O3", "-Og"),
        ("-Xcompiler -O2 -O0", "-Og"),
        ("", "-Og"),
    ],
)
def test_nvcc_keeps_the_level_of_its_host_code(flags, own):
    assert added_level(flags, Level.OWN) == own
    assert added_level(flags, Level.LOWEST) == "-Og"


def test_gpu_code_is_compiled_in_full_at_the_projects_own_level():
    assert "--fdevice-syntax-only" in nvcc_flags(["-O3"], CUDA, GCC, Level.LOWEST)
    assert "--fdevice-syntax-only" not in nvcc_flags(["-O3"], CUDA, GCC, Level.OWN)


def test_a_file_that_is_not_optimized_has_one_level():
    assert host_flags(["-O2", "-O0"], GCC, Level.OWN) == host_flags([], GCC, Level.LOWEST)
    assert nvcc_flags([], CUDA, GCC, Level.OWN) == nvcc_flags([], CUDA, GCC, Level.LOWEST)
