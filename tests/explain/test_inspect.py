"""`cupola inspect`, on real binaries."""

import zipfile

import pytest
from described import Described, module
from hypothesis import given
from hypothesis import strategies as st
from projects import answering, run

from cupola.binary.contents import read_contents
from cupola.explain import inspection
from cupola.model.errors import CupolaError

TRAP = '#include <stdlib.h>\n__attribute__((constructor)) static void f() { system("touch ran"); }'


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    described = Described(tmp_path_factory.mktemp("project"), CUPOLA_ARCHS="8.0 9.0a compute_90")
    source = module("a", '""', f"{TRAP}\n__global__ void k() {{}}")
    return described.describe('targets.a.sources = ["a.cu"]', {"a.cu": source}).wheel()


@pytest.fixture
def here(tmp_path):
    return Described(tmp_path)


def library(here, source, *flags):
    here.write({"a.cpp": source})
    run(["g++", "-shared", "-fPIC", "a.cpp", *flags, "-o", "a.so"], here.folder)
    return "a.so"


def test_a_wheel_shows_its_archs_and_needs_and_is_never_run(here, wheel):
    output = here.cupola("inspect", wheel).output
    assert "archs      sm_80 sm_90a\nPTX        compute_90\nCUDA       13\n" in output
    assert "glibc      2." in output
    assert not (here.folder / "ran").exists()


@pytest.mark.parametrize(
    ("gpu", "runs"), [(75, False), (80, True), (86, True), (90, True), (120, True)]
)
def test_a_gpu_with_no_kernel_is_named(wheel, monkeypatch, gpu, runs):
    monkeypatch.setattr(inspection, "find_gpus", lambda *_: (gpu,))
    [found] = inspection.inspect(wheel, {"PATH": "/usr/bin"})
    expected = [] if runs else ["build it again with CUPOLA_ARCHS=7.5"]
    assert [each.fix for each in found.problems] == expected


def test_a_missing_library_is_named(here):
    (here.folder / library(here, "int far;", "-Wl,-soname,libfar.so.2")).rename(here.folder / "far")
    file = library(here, "extern int far; int* near = &far;", "far")
    result = here.cupola("inspect", file, check=False)
    assert (result.status, "the library libfar.so.2 was not found" in result.output) == (1, True)


@pytest.mark.parametrize(
    ("declared", "flags", "shown", "cause"),
    [
        ("namespace at { void f(int); } using at::f;", [], "at::f(int)", "another torch than 2."),
        (
            "namespace at { void f(const std::string&); } void f(int) { at::f({}); }",
            ["-D_GLIBCXX_USE_CXX11_ABI=0"],
            "at::f(std::",
            "another C++ ABI than torch's",
        ),
        ('extern "C" void PyNew_Thing(int);\n#define f PyNew_Thing', [], "PyNew_Thing", "Python"),
        ("void f(int);", [], "f(int)", "left out of its link"),
    ],
)
def test_an_undefined_symbol_is_demangled_with_its_likely_cause(
    here, declared, flags, shown, cause
):
    from cupola.probe.torch import find_torch

    linked = ["-Wl,--no-as-needed", f"-L{find_torch().library_folder}", "-lc10"]
    file = library(here, f"#include <string>\n{declared}\nvoid g() {{ f(1); }}", *flags, *linked)
    problem = here.cupola("inspect", file, check=False).output.partition("problem: ")[2]
    assert cause in problem.splitlines()[0]
    assert problem.splitlines()[1].startswith(f"  {shown}")


def test_the_torch_that_a_module_was_built_for_is_named(small_torch):
    described = Described(small_torch.folder, **small_torch.variables)
    table = 'targets.a = { module = "tiny.a", sources = ["a.cpp"], uses = ["torch"] }'
    wheel = described.describe(table, {"a.cpp": module("a", '""')}).wheel()
    (small_torch.torch / "version.py").write_text("__version__ = '2.15.0'")
    output = described.cupola("inspect", wheel, check=False).output
    assert "it was built for torch 2.14.0, but this is torch 2.15.0" in output


def test_the_torch_that_a_setup_py_built_for_is_named_even_once_stripped(small_torch):
    small_torch.extension({"a.cpp": answering('""')}, 'extra_link_args=["-s"]', kind="CppExtension")
    small_torch.build()
    (small_torch.torch / "version.py").write_text("__version__ = '2.15.0'")
    output = small_torch.cupola("inspect", *small_torch.folder.glob("*.so"), check=False).output
    assert "it was built for torch 2.14.0, but this is torch 2.15.0" in output


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "not a binary or a wheel"),
        (b"MZ\x90\0", "is for Windows"),
        (b"\x7fELF\x02\x01", "cut off or damaged"),
        (b"PK\x03\x04", "cut off or damaged"),
        (None, "No such file"),
    ],
)
def test_a_foreign_or_cut_off_file_is_a_clear_error(here, content, said):
    here.write({} if content is None else {"file": content})
    assert said in here.cupola("inspect", "file", check=False).error


@given(st.data())
def test_any_damage_to_a_binary_is_an_answer_or_a_clear_error(wheel, data):
    archive = zipfile.ZipFile(wheel)
    image = bytearray(archive.read(archive.namelist()[0]))
    # The tables are near both ends.
    for place in data.draw(st.lists(st.integers(-2200, 3000), min_size=1, max_size=30)):
        image[place] = data.draw(st.integers(0, 255))
    (path := wheel.with_name("damaged.so")).write_bytes(image)
    try:
        assert read_contents(path, [], []).machine == "x86_64"
    except CupolaError as error:
        assert str(path) in error.message


def test_a_file_whose_name_starts_with_a_dot_is_inspected(here):
    (here.folder / library(here, "int a;")).rename(here.folder / ".a.so")
    assert ".a.so  for " in here.cupola("inspect", ".a.so").output
