"""The package to install, from what real compilers and linkers say."""

import sys

import pytest
from projects import answering, require, run

from cupola.probe.system_packages import fix_for_missing


def said(tmp_path, *command):
    return run(command, tmp_path, check=False, LC_ALL="C").output


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
@pytest.mark.parametrize(
    ("header", "named"),
    [
        ("google/dense_hash_map", "sparsehash"),
        ("cudnn.h", "pip install nvidia-cudnn-cu12"),
        ("cublas_v2.h", "cupola toolkit --libraries"),
        ("their/own.h", None),
    ],
)
def test_a_missing_header_gets_its_package(tmp_path, compiler, header, named):
    (tmp_path / "a.cpp").write_text(f"#include <{header}>\n")
    fix = fix_for_missing(said(tmp_path, require(compiler), "-nostdinc", "-I.", "-E", "a.cpp"))
    assert named in fix if named else fix == ""


def test_a_header_in_a_folder_of_its_own_gets_that_folder(tmp_path, monkeypatch):
    (tmp_path / "include/openblas").mkdir(parents=True)
    (tmp_path / "include/openblas/cblas.h").touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    fix = fix_for_missing("a.cpp:1:10: fatal error: cblas.h: No such file or directory")
    assert fix.startswith(f"add {tmp_path}/include/openblas,")


@pytest.mark.parametrize("linker", ["ld.bfd", "ld.gold", "ld.lld-19", "mold"])
def test_a_missing_library_gets_its_package(tmp_path, linker):
    command = [require(linker), "-m", "elf_x86_64", "-nostdlib", "-lopenblas"]
    assert "openblas-dev" in fix_for_missing(said(tmp_path, *command))


def test_a_build_ends_with_the_fix(project):
    project.extension({"a.cpp": answering('""')}, 'libraries=["boost_nothing"]')
    assert "fix: install the package that has the library boost_nothing" in project.failure()
